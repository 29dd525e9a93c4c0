package autoscaler_test

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rollcall.example/rollcall"
	"rollcall.example/rollcall/internal/testbed"
)

var first, second, third = testbed.ID(1), testbed.ID(2), testbed.ID(3)

func nodeWith(name, providerID string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID}}
}

func nodeOn(id string) *corev1.Node { return nodeWith(id, testbed.ProviderID(id)) }

func startWorkers(t *testing.T, settings ...string) (*testbed.Fleet, *testbed.Service) {
	t.Helper()
	fleet := testbed.StartFleet(t,
		testbed.Instance{ID: first, Group: "workers"},
		testbed.Instance{ID: second, Group: "workers"},
		testbed.Instance{ID: third, Group: "workers"})
	return fleet, testbed.StartService(t, fleet, settings...)
}

func expect(t *testing.T, provider CloudProvider, node *corev1.Node, want bool, wantErr error) {
	t.Helper()
	if got, err := provider.HasInstance(node); got != want || !errors.Is(err, wantErr) {
		t.Errorf("HasInstance(%s) = %v, %v; want %v, %v", node.Name, got, err, want, wantErr)
	}
}

func scaleDown(t *testing.T, provider CloudProvider, nodes ...*corev1.Node) error {
	t.Helper()
	group, err := provider.NodeGroupForNode(nodes[0])
	testbed.Must(t, err)
	return group.DeleteNodes(nodes)
}

func TestDeletedNodeStaysFalseThroughStaleListingsAndARestart(t *testing.T) {
	// With no read lag, only the mark's grace stands against the listings.
	_, service := startWorkers(t, "READ_LAG=0s")
	aws := providerListing(first, second, third)
	mirror := service.Mirror()
	provider := decorate(aws, mirror.Mirror)
	expectOnlyFirstGone := func() {
		t.Helper()
		expect(t, provider, nodeOn(first), false, nil)
		expect(t, provider, nodeOn(second), true, nil)
	}
	expect(t, provider, nodeOn(first), true, nil)

	testbed.Must(t, scaleDown(t, provider, nodeOn(first)))
	expectOnlyFirstGone()

	// Both the fleet and the provider go on listing the instance as InService.
	for n := range 3 {
		service.Sweep()
		afterSweep := testbed.ID(100 + n)
		service.Deliver(testbed.StateChange(afterSweep, rollcall.StatePending))
		mirror.Await(t, afterSweep, rollcall.ReasonPresent)
		expectOnlyFirstGone()
	}

	mirror.Stop()
	mirror = service.Mirror()
	provider = decorate(aws, mirror.Mirror)
	expectOnlyFirstGone()

	service.Deliver(testbed.StateChange(first, rollcall.StateTerminated))
	mirror.Await(t, first, rollcall.ReasonTerminated)
	expectOnlyFirstGone()
	delete(aws.listed, testbed.ProviderID(first))
	expectOnlyFirstGone()
}

func TestMarkIsStoredBeforeDeleteNodesReturns(t *testing.T) {
	_, service := startWorkers(t)
	mirror := service.Mirror()
	mirror.Stop() // so that nothing is delivered in the background

	testbed.Must(t, scaleDown(t, decorate(providerListing(first), mirror.Mirror), nodeOn(first)))

	service.Mirror().Await(t, first, rollcall.ReasonMarked)
}

func TestDeleteNodesTakesEffectWhileRollcallIsDown(t *testing.T) {
	_, service := startWorkers(t)
	service.Kill()
	mirror := testbed.RunMirror(t, service.Client, rollcall.MirrorConfig{})
	provider := decorate(providerListing(first, second), mirror.Mirror)

	testbed.Must(t, scaleDown(t, provider, nodeOn(first)))

	expect(t, provider, nodeOn(first), false, nil)
	expect(t, provider, nodeOn(second), true, nil)
}

func TestOnlyWhatWasTerminatedIsMarked(t *testing.T) {
	_, service := startWorkers(t)
	aws := providerListing(first, second, third)
	aws.throttled = testbed.ProviderID(second)
	provider := decorate(aws, service.Mirror().Mirror)

	if err := scaleDown(t, provider, nodeOn(first), nodeOn(second), nodeOn(third)); !errors.Is(err, errThrottled) {
		t.Errorf("DeleteNodes = %v, want %v", err, errThrottled)
	}
	// The autoscaler compares this error by identity before it falls back.
	if err := provider.NodeGroups()[0].ForceDeleteNodes([]*corev1.Node{nodeOn(third)}); err != errNotImplemented { //nolint:errorlint // as above
		t.Errorf("ForceDeleteNodes = %v, want %v", err, errNotImplemented)
	}

	expect(t, provider, nodeOn(first), false, nil)
	expect(t, provider, nodeOn(second), true, nil)
	expect(t, provider, nodeOn(third), true, nil)
}

func TestPlaceholdersAreDeletedTogetherAndFirst(t *testing.T) {
	_, service := startWorkers(t)
	aws := providerListing(first, second)
	provider := decorate(aws, service.Mirror().Mirror)

	testbed.Must(t, scaleDown(t, provider,
		nodeOn(first), nodeOn("i-placeholder-workers-3"), nodeOn(second), nodeOn("i-placeholder-workers-4")))

	want := [][]string{{"i-placeholder-workers-3", "i-placeholder-workers-4"}, {first}, {second}}
	if diff := cmp.Diff(want, aws.terminated); diff != "" {
		t.Errorf("calls to the provider (-want +got):\n%s", diff)
	}
}

func TestNodeOutsideTheAutoscalersGroupsIsTrueWithNoError(t *testing.T) {
	fleet, service := startWorkers(t)
	ungrouped, inOtherGroup, dead := testbed.ID(4), testbed.ID(5), testbed.ID(6)
	fleet.Put(testbed.Instance{ID: ungrouped}, testbed.Instance{ID: inOtherGroup, Group: "system"}, testbed.Instance{ID: dead, Group: "system"})
	service.Sweep()
	service.Deliver(testbed.StateChange(dead, rollcall.StateTerminated))
	synced := service.Mirror()
	service.Kill()
	unsynced := testbed.RunMirror(t, service.Client, rollcall.MirrorConfig{})

	for _, mirror := range []testbed.Mirror{synced, unsynced} {
		provider := decorate(providerListing(first), mirror.Mirror)
		for _, node := range []*corev1.Node{
			nodeOn(ungrouped), nodeOn(inOtherGroup), nodeOn(dead), nodeOn(testbed.ID(99)),
			nodeWith("hybrid", "eks-hybrid:///us-west-2/prod/mi-0abc"), nodeWith("no-provider-id", ""),
		} {
			expect(t, provider, node, true, nil)
		}
	}
}

func TestNodeThatLeftItsGroupIsFalse(t *testing.T) {
	_, service := startWorkers(t)
	service.Deliver(testbed.StateChange(first, rollcall.StateTerminated), testbed.TerminateHook(second, "workers"))
	provider := decorate(providerListing(second), service.Mirror().Mirror)

	expect(t, provider, nodeOn(first), false, nil)
	expect(t, provider, nodeOn(second), false, nil)
}

func TestNotFoundIsConfirmedWithTheProvider(t *testing.T) {
	fleet, service := startWorkers(t, "ABSENCE_GRACE=0s", "READ_LAG=0s")
	fleet.Forget(first)
	service.Sweep()
	mirror := service.Mirror()
	mirror.Await(t, first, rollcall.ReasonNotFound)

	expect(t, decorate(providerListing(first), mirror.Mirror), nodeOn(first), true, nil)
	expect(t, decorate(providerListing(), mirror.Mirror), nodeOn(first), false, nil)
	expect(t, decorate(&awsProvider{lookupErr: errThrottled}, mirror.Mirror), nodeOn(first), false, errNotInCache)

	provider := decorate(providerListing(first), mirror.Mirror)
	testbed.Must(t, scaleDown(t, provider, nodeOn(first)))
	expect(t, provider, nodeOn(first), false, nil)
}

func TestProviderAnswersWhatRollcallCannot(t *testing.T) {
	_, service := startWorkers(t)
	tooNew, draining := testbed.ID(98), nodeOn(testbed.ID(99))
	draining.Spec.Taints = []corev1.Taint{{Key: "ToBeDeletedByClusterAutoscaler"}}
	provider := decorate(providerListing(tooNew), service.Mirror().Mirror)

	expect(t, provider, nodeOn(tooNew), true, nil)
	expect(t, provider, draining, false, errNotInCache)
	expect(t, provider, nodeWith("fargate-ip-10-0-0-1", testbed.ProviderID("0a1b/fargate-ip-10-0-0-1")), true, errNotImplemented)
}

// In releases 1.35 and 1.36, only a provider of this name gets AWS's group comparator and tag resources.
func TestRecipeKeepsTheProvidersName(t *testing.T) {
	_, service := startWorkers(t)
	name := decorate(providerListing(), service.Mirror().Mirror).Name()
	manual, err := os.ReadFile("doc.go")
	testbed.Must(t, err)

	_, flag, _ := strings.Cut(string(manual), "--cloud-provider=")
	if name != "aws" || !strings.HasPrefix(flag, name+",") {
		t.Errorf("the provider is named %q, and the manual runs %.10q; want aws", name, flag)
	}
}

// Releases 1.32 to 1.35 make this check of every group, and it panics for a struct.
func TestDecoratedGroupsSurviveTheAutoscalersNilCheck(t *testing.T) {
	_, service := startWorkers(t)
	provider := decorate(providerListing(first), service.Mirror().Mirror)
	group, err := provider.NodeGroupForNode(nodeOn(first))
	testbed.Must(t, err)
	for _, group := range append(provider.NodeGroups(), group) {
		if reflect.ValueOf(group).IsNil() {
			t.Errorf("the group %v is nil", group)
		}
	}
}
