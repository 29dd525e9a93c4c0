package autoscaler

import (
	"context"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"rollcall.example/rollcall"
)

const (
	fargateNamePrefix = "fargate"
	toBeDeletedTaint  = "ToBeDeletedByClusterAutoscaler"
	// flushTimeout is the most that an outage of Rollcall adds to a scale-down.
	flushTimeout = 2 * time.Second
)

// Adapter holds the logic of a decorator around a cloud provider.
type Adapter[G Group] struct {
	provider Provider[G]
	mirror   *rollcall.Mirror
}

// New returns an adapter that falls back on the undecorated provider.
func New[G Group](provider Provider[G], mirror *rollcall.Mirror) *Adapter[G] {
	return &Adapter[G]{provider: provider, mirror: mirror}
}

// HasInstance reports whether a node still counts as capacity. A node outside
// the autoscaler's groups always does. When the mirror cannot say, the provider
// answers. The adapter itself makes no network call.
func (a *Adapter[G]) HasInstance(ctx context.Context, node *corev1.Node) (bool, error) {
	if strings.HasPrefix(node.Name, fargateNamePrefix) {
		return a.provider.HasInstance(ctx, node)
	}
	if a.mirror.HasInstance(node.Spec.ProviderID) == rollcall.Yes {
		return true, nil
	}
	answer := a.mirror.Lookup(node.Spec.ProviderID)
	group, err := a.provider.NodeGroupForNode(ctx, node)
	listed := !isNil(group)
	switch {
	case answer.HasInstance == rollcall.Yes: // it has just changed
		return true, nil
	case err != nil && answer.Reason != rollcall.ReasonMarked:
		return a.provider.HasInstance(ctx, node)
	case !listed && !a.wasAutoscaled(ctx, node, answer):
		return true, nil
	case answer.HasInstance == rollcall.Unknown:
		return a.provider.HasInstance(ctx, node)
	case answer.Reason == rollcall.ReasonNotFound && listed && answer.MarkedBy == "":
		// Absence alone is believed only once the provider has stopped listing it too.
		return a.provider.HasInstance(ctx, node)
	default:
		return false, nil
	}
}

// wasAutoscaled tells a node that has left one of the autoscaler's groups from
// one that was never in any. The provider reports no group for both.
func (a *Adapter[G]) wasAutoscaled(ctx context.Context, node *corev1.Node, answer rollcall.Answer) bool {
	if answer.MarkedBy == a.mirror.Name() ||
		slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == toBeDeletedTaint }) {
		return true
	}
	return answer.Group != "" &&
		slices.ContainsFunc(a.provider.NodeGroups(ctx), func(group G) bool { return group.Id() == answer.Group })
}

// DeleteNodes passes the nodes to a node group's own DeleteNodes or
// ForceDeleteNodes, and marks those that it terminated: [Adapter.HasInstance] is
// false for them on return. It stops at the first error, and returns it unwrapped.
//
// Instances are passed one at a time, because a provider that fails partway
// through a list does not say how far it got.
func (a *Adapter[G]) DeleteNodes(ctx context.Context, nodes []*corev1.Node, deleteNodes func([]*corev1.Node) error) error {
	var instances, placeholders []*corev1.Node
	for _, node := range nodes {
		if _, ok := rollcall.InstanceID(node.Spec.ProviderID); ok {
			instances = append(instances, node)
		} else {
			placeholders = append(placeholders, node)
		}
	}
	if len(instances) == 0 {
		return deleteNodes(nodes)
	}
	// The AWS provider resizes for all placeholders at once, before terminating.
	if len(placeholders) > 0 {
		if err := deleteNodes(placeholders); err != nil {
			return err
		}
	}
	defer a.flush(ctx)
	for _, node := range instances {
		if err := deleteNodes([]*corev1.Node{node}); err != nil {
			return err
		}
		a.mirror.Mark(node.Spec.ProviderID)
	}
	return nil
}

// flush gives the marks a moment to reach the service, so that they survive a restart.
func (a *Adapter[G]) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTimeout)
	defer cancel()
	_ = a.mirror.Flush(ctx) // The nodes are deleted regardless; the mirror logs and retries.
}

// isNil also catches a nil pointer in an interface, which some providers return.
func isNil(group any) bool {
	value := reflect.ValueOf(group)
	return !value.IsValid() || (value.Kind() == reflect.Pointer && value.IsNil())
}
