package autoscaler_test

import (
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"rollcall.example/rollcall/internal/testbed"
)

// CloudProvider and NodeGroup have the signatures of Cluster Autoscaler's
// interfaces, for the methods that the example touches.
type CloudProvider interface {
	Name() string
	NodeGroups() []NodeGroup
	NodeGroupForNode(*corev1.Node) (NodeGroup, error)
	HasInstance(*corev1.Node) (bool, error)
}

type NodeGroup interface {
	Id() string
	DeleteNodes([]*corev1.Node) error
	ForceDeleteNodes([]*corev1.Node) error
}

var (
	errNotImplemented = errors.New("not implemented")
	errNotInCache     = errors.New("not in the provider's cache")
	errThrottled      = errors.New("throttled")
)

// awsProvider behaves as the AWS provider does: an instance exists for as long
// as its group lists it, and is an error afterwards.
type awsProvider struct {
	listed     map[string]bool // by provider ID, all in the group "workers"
	throttled  string          // the provider ID that cannot be terminated
	lookupErr  error
	terminated [][]string // the node names in each call that succeeded
}

func providerListing(ids ...string) *awsProvider {
	provider := &awsProvider{listed: map[string]bool{}}
	for _, id := range ids {
		provider.listed[testbed.ProviderID(id)] = true
	}
	return provider
}

func (*awsProvider) Name() string { return "aws" }

func (p *awsProvider) NodeGroups() []NodeGroup { return []NodeGroup{&awsGroup{p}} }

func (p *awsProvider) NodeGroupForNode(node *corev1.Node) (NodeGroup, error) {
	if p.lookupErr != nil || !p.listed[node.Spec.ProviderID] {
		return nil, p.lookupErr
	}
	return &awsGroup{p}, nil
}

func (p *awsProvider) HasInstance(node *corev1.Node) (bool, error) {
	switch {
	case strings.HasPrefix(node.Name, "fargate"):
		return true, errNotImplemented
	case p.listed[node.Spec.ProviderID]:
		return true, nil
	default:
		return false, errNotInCache
	}
}

type awsGroup struct{ *awsProvider }

func (*awsGroup) Id() string { return "workers" } //nolint:revive // Cluster Autoscaler's spelling

func (*awsGroup) ForceDeleteNodes([]*corev1.Node) error { return errNotImplemented }

func (g *awsGroup) DeleteNodes(nodes []*corev1.Node) error {
	var names []string
	for _, node := range nodes {
		if node.Spec.ProviderID == g.throttled {
			return errThrottled
		}
		names = append(names, node.Name)
	}
	g.terminated = append(g.terminated, names)
	return nil
}
