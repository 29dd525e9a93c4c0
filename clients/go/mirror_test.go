package rollcall_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"rollcall.example/rollcall"
	"rollcall.example/rollcall/internal/testbed"
)

const (
	poll     = rollcall.DefaultPollInterval
	recovery = 30 * time.Second // outlasts the longest backoff
)

var first, second = testbed.ID(1), testbed.ID(2)

func bothPresent(f *feed) {
	f.put(first, rollcall.ReasonPresent, testbed.Cluster)
	f.put(second, rollcall.ReasonPresent, "")
}

// expect compares an answer with "HasInstance/Exists reason".
func expect(t *testing.T, mirror testbed.Mirror, id, want string) {
	t.Helper()
	answer := mirror.Lookup(testbed.ProviderID(id))
	if got := fmt.Sprintf("%v/%v %s", answer.HasInstance, answer.Exists, answer.Reason); got != want {
		t.Errorf("%s is %s, want %s", id, got, want)
	}
	expectEqual(t, "HasInstance", mirror.HasInstance(testbed.ProviderID(id)), answer.HasInstance)
	expectEqual(t, "Exists", mirror.Exists(testbed.ProviderID(id)), answer.Exists)
}

func expectErr(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got the error %v, want %v", got, want)
	}
}

func TestMirrorKnowsNothingUntilItSyncs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, func(f *feed) { bothPresent(f); f.listingFails = true })
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		expectErr(t, mirror.WaitForSync(ctx), rollcall.ErrNotSynced)
		expectErr(t, mirror.Err(), rollcall.ErrNotSynced)
		expect(t, mirror, first, "unknown/unknown mirror_stale")

		f.then(0, func() { f.listingFails = false })
		expectErr(t, mirror.WaitForSync(t.Context()), nil)
		expect(t, mirror, first, "yes/yes present")
		expect(t, mirror, testbed.ID(3), "unknown/unknown not_mirrored")
		expect(t, mirror, "i-placeholder-workers-3", "unknown/unknown not_mirrored")
	})
}

func TestAnswersAreTheCallersToChangeAndHasInstanceCopiesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		change := func(_, answer rollcall.Answer) { answer.Clusters[0], answer.Notices[0].Kind = "changed", "changed" }
		_, mirror := startFeed(t, rollcall.MirrorConfig{OnChange: change}, func(f *feed) {
			answer := f.put(first, rollcall.ReasonPresent, testbed.Cluster)
			answer.Clusters = []string{testbed.Cluster}
			answer.Notices = []rollcall.Notice{{Kind: rollcall.NoticeScheduledChange}}
			f.table[first] = answer
		})
		for _, answer := range append(mirror.Snapshot(), mirror.Lookup(first)) {
			change(answer, answer)
		}
		expectEqual(t, "cluster", mirror.Lookup(first).Clusters[0], testbed.Cluster)
		expectEqual(t, "notice", mirror.Lookup(first).Notices[0].Kind, rollcall.NoticeScheduledChange)
		expectEqual(t, "allocations", testing.AllocsPerRun(100, func() { mirror.HasInstance(first); mirror.Exists(second) }), 0)
	})
}

func TestMirrorSaysUnknownWhileItOrTheServiceIsStale(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, func(f *feed) { f.put(first, rollcall.ReasonTerminated, "") })

		f.then(4*time.Second, func() { f.down = true })
		expect(t, mirror, first, "no/no terminated")
		time.Sleep(2 * time.Second)
		expect(t, mirror, first, "unknown/unknown mirror_stale")
		expectErr(t, mirror.Err(), rollcall.ErrStale)

		f.then(recovery, func() { f.down = false })
		expect(t, mirror, first, "no/no terminated")

		f.then(poll, func() { f.put(second, rollcall.ReasonPresent, ""); f.stale = true })
		expect(t, mirror, second, "unknown/unknown mirror_stale")
		expectErr(t, mirror.Err(), rollcall.ErrStale)
	})
}

func TestThroughAZonesOutageTheOtherZonesAndTerminationsAreStillAnswered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		third := testbed.ID(3)
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, func(f *feed) {
			for id, zone := range map[string]string{first: testbed.Zone, second: testbed.OtherZone} {
				answer := f.put(id, rollcall.ReasonPresent, testbed.Cluster)
				answer.Zone = zone
				f.table[id] = answer
			}
		})
		f.then(time.Hour, func() { f.stale, f.freshZones = true, rollcall.FreshZones{testbed.OtherZone} })
		f.then(poll, func() { f.put(third, rollcall.ReasonTerminated, testbed.Cluster) })
		expect(t, mirror, first, "unknown/unknown mirror_stale")
		expect(t, mirror, second, "yes/yes present")
		expect(t, mirror, third, "no/no terminated")
	})
}

func TestAClustersMirrorHoldsSharedInstancesAndNotUntaggedOnes(t *testing.T) {
	shared, untagged := testbed.ID(1), testbed.ID(2)
	fleet := testbed.StartFleet(t, testbed.Instance{ID: shared, Cluster: "c-7xk2q", Tags: map[string]string{"KubernetesCluster": testbed.Cluster}})
	service := testbed.StartService(t, fleet)
	narrow := service.Mirror()
	wide := service.MirrorWith(rollcall.MirrorConfig{PollInterval: 20 * time.Millisecond, MaxStaleness: time.Hour, Untagged: true})
	service.Deliver(testbed.StateChange(untagged, rollcall.StateRunning))
	narrow.Await(t, untagged, rollcall.ReasonPresent)

	fleet.Put(testbed.Instance{ID: untagged, Tags: map[string]string{}})
	service.Sweep()
	narrow.Await(t, untagged, rollcall.ReasonNotMirrored)
	service.Deliver(testbed.StateChange(untagged, rollcall.StateTerminated), testbed.StateChange(shared, rollcall.StateTerminated))
	narrow.Await(t, shared, rollcall.ReasonTerminated)
	wide.Await(t, untagged, rollcall.ReasonTerminated)
	expect(t, narrow, untagged, "unknown/unknown not_mirrored")
}

func TestChangeDuringTheListingIsNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, mirror := startFeed(t, rollcall.MirrorConfig{}, func(f *feed) {
			bothPresent(f)
			f.afterListing = func() { f.put(first, rollcall.ReasonTerminated, "") }
		})
		expect(t, mirror, first, "no/no terminated")
	})
}

func TestEachChangeIsAnnouncedOnceAndRepeatsUndoNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		announced := make(chan string, 100)
		f, mirror := startFeed(t, rollcall.MirrorConfig{OnChange: func(before, after rollcall.Answer) {
			announced <- fmt.Sprint(after.ID, " ", before.Reason, " ", after.Reason)
		}}, func(f *feed) { f.put(first, rollcall.ReasonPresent, "") })
		lapsing := testbed.ID(3)

		f.then(poll, func() {
			f.put(first, rollcall.ReasonTerminated, "")
			f.put(second, rollcall.ReasonPresent, "")
			f.put(second, rollcall.ReasonPresent, "staging")
			f.put(lapsing, rollcall.ReasonMarked, "")
			f.put(lapsing, rollcall.ReasonNeverSeen, "")
			f.log = append(f.log, f.log[1], f.log[0], f.log[2], f.log[4])
		})
		expect(t, mirror, first, "no/no terminated")
		expect(t, mirror, second, "unknown/unknown not_mirrored")
		expect(t, mirror, lapsing, "unknown/unknown not_mirrored")
		if held := mirror.Snapshot(); len(held) != 1 {
			t.Errorf("the snapshot holds %v, want only %s", held, first)
		}

		// The tombstone expires, which only the hourly listing reveals.
		f.then(time.Hour, func() { delete(f.table, first) })
		mirror.Stop()
		close(announced)
		var got []string
		for change := range announced {
			got = append(got, change)
		}
		if diff := cmp.Diff([]string{
			first + " not_mirrored present", first + " present terminated",
			second + " not_mirrored present", second + " present not_mirrored",
			lapsing + " not_mirrored marked", lapsing + " marked not_mirrored",
			first + " terminated not_mirrored",
		}, got); diff != "" {
			t.Errorf("changes (-want +got):\n%s", diff)
		}
	})
}

func TestExpiredCursorCausesARelist(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, bothPresent)
		f.then(poll, func() {
			f.put(first, rollcall.ReasonTerminated, "")
			delete(f.table, second)
			f.expired = len(f.log)
		})
		expect(t, mirror, first, "no/no terminated")
		expect(t, mirror, second, "unknown/unknown not_mirrored")
	})
}

func TestFailingPeriodicRelistDoesNotStopTheFeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, bothPresent)
		f.then(2*time.Hour, func() { f.listingFails = true })
		f.then(5*poll, func() { f.put(first, rollcall.ReasonTerminated, "") })
		expect(t, mirror, first, "no/no terminated")
		expect(t, mirror, second, "yes/yes present")
	})
}

func TestSlowPeriodicRelistNeitherHoldsUpTheFeedNorUndoesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var undone atomic.Bool
		f, mirror := startFeed(t, rollcall.MirrorConfig{OnChange: func(before, _ rollcall.Answer) {
			if before.Reason == rollcall.ReasonTerminated {
				undone.Store(true)
			}
		}}, bothPresent)
		listed := make(chan struct{}, 1)
		f.then(0, func() {
			delete(f.table, second)
			f.listingDelay, f.afterListing = 10*poll, func() { listed <- struct{}{} }
		})
		<-listed

		f.then(2*poll, func() { f.put(first, rollcall.ReasonTerminated, "") })
		expect(t, mirror, first, "no/no terminated")

		time.Sleep(10 * poll)
		expect(t, mirror, second, "unknown/unknown not_mirrored")
		expectEqual(t, "the termination was undone", undone.Load(), false)
	})
}

func TestMarkDeliveredLateCarriesItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ages := map[string]int{}
		mirror, err := rollcall.NewMirror(clientOver(t, func(request *http.Request) (*http.Response, error) {
			var sent struct {
				IDs []string
				Age int `json:"age_seconds"`
			}
			testbed.Must(t, json.NewDecoder(request.Body).Decode(&sent))
			ages[sent.IDs[0]] = sent.Age
			return replyJSON(rollcall.Batch[rollcall.Answer]{Answers: []rollcall.Answer{{ID: sent.IDs[0]}}})
		}), rollcall.MirrorConfig{Name: "controller"})
		testbed.Must(t, err)

		mirror.Mark(first)
		time.Sleep(5 * time.Minute)
		mirror.Mark(second)
		time.Sleep(time.Second)
		expectErr(t, mirror.Flush(t.Context()), nil)
		expectEqual(t, "ages", ages, map[string]int{first: 300, second: 0})
	})
}

func TestMarkHoldsThroughAnOutageAndIsDeliveredOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, bothPresent)
		f.then(0, func() { f.down = true })

		mirror.Mark(testbed.ProviderID(first), "i-placeholder-workers-3")
		expect(t, mirror, first, "no/yes marked")
		expect(t, mirror, second, "yes/yes present")
		expectErr(t, mirror.Flush(t.Context()), rollcall.ErrUnavailable)
		time.Sleep(time.Minute)
		expect(t, mirror, first, "no/unknown marked")

		// Neither a newer "present" nor a relist undoes a mark that the service has not had.
		f.then(recovery, func() {
			f.down, f.marksFail = false, true
			bothPresent(f)
			f.expired = len(f.log)
		})
		f.then(poll, func() { bothPresent(f) })
		expect(t, mirror, first, "no/yes marked")

		f.then(time.Minute, func() { f.marksFail = false })
		f.then(time.Minute, func() {
			if !slices.Equal(f.marks, []string{first}) {
				t.Errorf("the service had the marks %v, want %s once", f.marks, first)
			}
			f.down = true
		})
		expect(t, mirror, first, "no/unknown marked")
	})
}

func TestOnlyANewerAnswerUndoesADeliveredMark(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, bothPresent)
		f.then(0, func() { bothPresent(f) })
		mirror.Mark(first)
		expectErr(t, mirror.Flush(t.Context()), nil)

		// The feed lags: it has the change from before the mark, but not the mark.
		f.then(poll, func() { f.log[len(f.log)-1] = f.log[0] })
		expect(t, mirror, first, "no/yes marked")

		f.then(poll, func() { bothPresent(f) })
		expect(t, mirror, first, "yes/yes present")
	})
}

func TestMarkEndsWhenRefusedOrUndeliverable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, mirror := startFeed(t, rollcall.MirrorConfig{}, func(f *feed) {
			f.put(first, rollcall.ReasonPresent, "")
			f.put(second, rollcall.ReasonPresent, "staging")
		})
		mirror.Mark(second)
		expectErr(t, mirror.Flush(t.Context()), nil)
		expect(t, mirror, second, "unknown/unknown not_mirrored")

		f.then(0, func() { f.marksFail = true })
		mirror.Mark(first)
		time.Sleep(14 * time.Minute)
		expect(t, mirror, first, "no/yes marked")
		time.Sleep(2 * time.Minute)
		f.then(time.Minute, func() { f.marksFail = false })
		expect(t, mirror, first, "yes/yes present")
	})
}
