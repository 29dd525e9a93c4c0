package rollcall_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"rollcall.example/rollcall"
	"rollcall.example/rollcall/internal/testbed"
)

// routes calls each route once, with every parameter set, by its name in the API's description.
func routes(ctx context.Context, c *rollcall.Client) map[string]func() (any, error) {
	tags := map[string]string{"tier": "*"}
	mark := func(cluster string) (any, error) {
		return c.Mark(ctx, rollcall.MarkRequest{IDs: []string{someID}, By: "test", Cluster: cluster, Age: time.Minute})
	}
	return map[string]func() (any, error){
		"GET /v1/instances/{id}":            func() (any, error) { return c.Get(ctx, someID) },
		"GET /v1/instances/{id}/history":    func() (any, error) { return c.History(ctx, someID) },
		"POST /v1/has-instance":             func() (any, error) { return c.HasInstance(ctx, someID) },
		"POST /v1/marks":                    func() (any, error) { return mark("") },
		"POST /v1/clusters/{cluster}/marks": func() (any, error) { return mark(testbed.Cluster) },
		"POST /v1/clusters/{cluster}/repairs": func() (any, error) {
			return c.Repair(ctx, testbed.Cluster, rollcall.RepairRequest{ID: someID, DryRun: true, Why: "test"})
		},
		"POST /v1/clusters/{cluster}/notes": func() (any, error) {
			return c.Notes(ctx, testbed.Cluster, rollcall.Note{ID: someID, NodeName: "node-1", Cause: rollcall.CauseDrift})
		},
		"POST /v1/clusters/{cluster}/pause": func() (any, error) { return c.Pause(ctx, testbed.Cluster, time.Hour, "test") },
		"GET /v1/recoveries": func() (any, error) {
			return c.Recoveries(ctx, rollcall.RecoveryFilter{
				Cluster: testbed.Cluster, Node: "node-1", Instance: someID, Since: time.Now(), OpenOnly: true,
				Brief: true, PageSize: 10,
			}, "cursor")
		},
		"GET /v1/changes": func() (any, error) {
			return c.ChangesIn(ctx, rollcall.ChangeFilter{Cluster: testbed.Cluster, SkipUntagged: true}, "cursor")
		},
		"GET /v1/status": func() (any, error) { return c.Status(ctx) },
		"GET /v1/instances": func() (any, error) {
			return c.ListPage(ctx, rollcall.Filter{
				Cluster: testbed.Cluster, Unclustered: true, Group: "spot workers", Zone: testbed.Zone,
				State: rollcall.StateRunning, Gone: true, PageSize: 10, SkipUntagged: true, Name: "10.0.0.1", Since: time.Now(),
			}, "cursor")
		},
		"POST /v1/subnets/select": func() (any, error) {
			return c.SelectSubnets(ctx, rollcall.SubnetTerm{ID: "subnet-1", Tags: tags})
		},
		"POST /v1/security-groups/select": func() (any, error) {
			return c.SelectSecurityGroups(ctx, rollcall.SecurityGroupTerm{ID: "sg-1", Name: "nodes", Tags: tags})
		},
	}
}

func callEveryRoute(ctx context.Context, client *rollcall.Client) map[string]error {
	errs := map[string]error{}
	for route, call := range routes(ctx, client) {
		_, errs[route] = call()
	}
	return errs
}

func expectEqual[T any](t *testing.T, what string, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAnswersAndHistoryFromTheService(t *testing.T) {
	service := testbed.StartService(t, testbed.StartFleet(t, testbed.Instance{ID: first, Group: "workers"}))
	service.Deliver(testbed.SpotWarning(first), testbed.TerminateHook(first, "workers"))

	instance, err := service.Client.Get(t.Context(), testbed.ProviderID(first))
	testbed.Must(t, err)
	expectEqual(t, "answer", instance.Answer, rollcall.Answer{
		ID: testbed.ProviderID(first), InstanceID: first,
		HasInstance: rollcall.No, Exists: rollcall.Yes, Reason: rollcall.ReasonGroupTerminating,
		State: rollcall.StateRunning, Group: "workers", Lifecycle: "Terminating:Wait",
		Zone: testbed.Zone, ZoneID: "usw2-az2", Cluster: testbed.Cluster, Clusters: []string{testbed.Cluster}, Purchase: "on_demand",
		Notices: []rollcall.Notice{{Kind: rollcall.NoticeSpotInterruption}}, Cause: rollcall.CauseSpotInterruption,
		FailedChecks: []string{}, Hibernation: rollcall.No,
	}, cmpopts.IgnoreFields(rollcall.Answer{}, "ChangedAt"), cmpopts.IgnoreFields(rollcall.Notice{}, "At"))
	if instance.Stale || instance.SweptAt.IsZero() || instance.ChangedAt.IsZero() {
		t.Errorf("after a sweep, got %+v", instance)
	}

	history, err := service.Client.History(t.Context(), first)
	testbed.Must(t, err)
	expectEqual(t, "entries in the history", len(history.Entries), 3)
	_, err = service.Client.History(t.Context(), "node-1")
	expectErr(t, err, rollcall.ErrInvalidRequest)

	for id, want := range map[string]rollcall.Reason{
		second: rollcall.ReasonNeverSeen, "": rollcall.ReasonInvalidID, "eks-hybrid:///us-west-2/prod/mi-0abc": rollcall.ReasonUnsupported,
	} {
		instance, err := service.Client.Get(t.Context(), id)
		testbed.Must(t, err)
		if instance.Reason != want || instance.Exists != rollcall.Unknown {
			t.Errorf("%q is %v, %s; want unknown, %s", id, instance.Exists, instance.Reason, want)
		}
	}
}

func TestMarksAndListingsFromTheService(t *testing.T) {
	unclustered, gone := testbed.ID(3), testbed.ID(4)
	service := testbed.StartService(t, testbed.StartFleet(t,
		testbed.Instance{ID: first, Group: "spot workers"},
		testbed.Instance{ID: second, Cluster: "staging"},
		testbed.Instance{ID: gone}))
	service.Deliver(testbed.StateChange(unclustered, rollcall.StatePending), testbed.StateChange(gone, rollcall.StateTerminated))

	for _, again := range []bool{false, true} {
		marks, err := service.Client.Mark(t.Context(), rollcall.MarkRequest{IDs: []string{first, second}, By: "test", Cluster: testbed.Cluster})
		testbed.Must(t, err)
		own, foreign := marks.Answers[0], marks.Answers[1]
		if own.MarkedBy != "test" || own.AlreadyMarked != again || foreign.Refused != rollcall.RefusalOtherCluster {
			t.Errorf("got %+v", marks.Answers)
		}
	}
	_, err := service.Client.Mark(t.Context(), rollcall.MarkRequest{IDs: []string{first}})
	expectErr(t, err, rollcall.ErrInvalidRequest)

	for filter, want := range map[rollcall.Filter][]string{
		{PageSize: 1}:                                 {first, second, unclustered},
		{Cluster: testbed.Cluster, Gone: true}:        {first, gone},
		{Cluster: testbed.Cluster, Unclustered: true}: {first, unclustered},
		{Group: "spot workers"}:                       {first},
		{Zone: testbed.Zone}:                          {first, second},
		{State: rollcall.StatePending}:                {unclustered},
		{Cluster: "empty"}:                            nil,
	} {
		listing, err := service.Client.List(t.Context(), filter)
		testbed.Must(t, err)
		var got []string
		for _, answer := range listing.Answers {
			got = append(got, answer.ID)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("List(%+v) = %v, want %v", filter, got, want)
		}
	}
}

func TestNetworkCachesAndStatusFromTheService(t *testing.T) {
	fleet := testbed.StartFleet(t, testbed.Instance{ID: first})
	client := testbed.StartService(t, fleet).Client
	tags := map[string]string{"tier": "nodes"}

	subnets, err := client.SelectSubnets(t.Context(), rollcall.SubnetTerm{Tags: map[string]string{"tier": "*"}})
	testbed.Must(t, err)
	expectEqual(t, "subnets", subnets.Items, []rollcall.Subnet{{
		ID: "subnet-0a1b2c3d", VPCID: "vpc-0a1b2c3d", Zone: testbed.Zone, ZoneID: "usw2-az2", AvailableIPs: 250, MapPublicIP: true, Tags: tags,
	}})
	groups, err := client.SelectSecurityGroups(t.Context(), rollcall.SecurityGroupTerm{Name: "nodes"})
	testbed.Must(t, err)
	expectEqual(t, "security groups", groups.Items, []rollcall.SecurityGroup{{ID: "sg-0a1b2c3d", Name: "nodes", VPCID: "vpc-0a1b2c3d", Tags: tags}})

	status, err := client.Status(t.Context())
	testbed.Must(t, err)
	if status.Stale || status.LastSweep.Added != 1 || status.Settings["ZONAL_SHIFT"] != "false" {
		t.Errorf("got %+v, with the sweep %+v", status, status.LastSweep)
	}

	_, err = testbed.StartService(t, fleet, "SUBNET_REFRESH_INTERVAL=off").Client.SelectSubnets(t.Context(), rollcall.SubnetTerm{Tags: tags})
	expectErr(t, err, rollcall.ErrCacheOff)
}
