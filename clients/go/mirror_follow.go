package rollcall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	maxRetryDelay    = 15 * time.Second
	relistRetryDelay = time.Minute
)

// follower keeps a mirror's answers equal to the service's.
type follower struct {
	*Mirror
	cursor   string // empty until a listing succeeds, and again once it expires
	relistAt time.Time
	// relisting is nil unless a periodic listing is under way or waiting to be adopted.
	relisting  chan listing
	background sync.WaitGroup
}

// listing is every answer, as of cursor or later.
type listing struct {
	answers []Answer
	cursor  string
	err     error
}

func (f *follower) run(ctx context.Context) {
	defer f.background.Wait()
	interval := f.config.PollInterval
	retry := backoff{first: 2 * interval, limit: max(maxRetryDelay, 2*interval)}
	for failures := 0; ; {
		delay := interval
		if err := f.sync(ctx); err == nil {
			failures = 0
		} else if ctx.Err() == nil {
			failures++
			delay = retry.after(failures)
			f.config.Logger.WarnContext(ctx, "rollcall: mirror cannot sync", "error", err, "retry_in", delay)
		}
		if sleep(ctx, delay) != nil {
			return
		}
	}
}

func (f *follower) sync(ctx context.Context) error {
	if f.cursor != "" {
		err := f.catchUp(ctx)
		if err == nil {
			f.relistIfDue(ctx)
			return nil
		}
		// A cursor that the service cannot read is as dead as an expired one.
		if !errors.Is(err, ErrCursorExpired) && !errors.Is(err, ErrInvalidRequest) {
			return err
		}
		f.cursor = ""
	}
	if err := f.adopt(ctx, f.list(ctx)); err != nil {
		return err
	}
	return f.catchUp(ctx)
}

// relistIfDue is housekeeping, so neither its failure nor its slowness may hold up the feed.
func (f *follower) relistIfDue(ctx context.Context) {
	if f.relisting == nil && !time.Now().Before(f.relistAt) {
		done := make(chan listing, 1)
		f.relisting = done
		f.background.Go(func() { done <- f.list(ctx) })
	}
	select {
	case listed := <-f.relisting:
		f.relisting = nil
		if err := f.adopt(ctx, listed); err != nil && ctx.Err() == nil {
			f.relistAt = time.Now().Add(jitter(min(relistRetryDelay, f.config.RelistInterval)))
			f.config.Logger.WarnContext(ctx, "rollcall: mirror cannot relist", "error", err)
		}
	default:
	}
}

func (m *Mirror) scope() ChangeFilter {
	return ChangeFilter{Cluster: m.config.Cluster, SkipUntagged: m.config.Cluster != "" && !m.config.Untagged}
}

func (m *Mirror) list(ctx context.Context) listing {
	// The cursor comes first, so that the feed covers changes made during the listing.
	scope := m.scope()
	start, err := m.client.ChangesIn(ctx, scope, "")
	if err != nil {
		return listing{err: fmt.Errorf("taking a cursor: %w", err)}
	}
	all, err := m.client.List(ctx, Filter{Cluster: scope.Cluster, Unclustered: scope.Cluster != "", SkipUntagged: scope.SkipUntagged, Gone: true})
	if err != nil {
		return listing{err: fmt.Errorf("listing: %w", err)}
	}
	return listing{answers: all.Answers, cursor: start.Cursor}
}

// adopt brings a listing up to date before swapping it in, so that no answer goes back in time.
func (f *follower) adopt(ctx context.Context, listed listing) error {
	if listed.err != nil {
		return listed.err
	}
	for more := true; more; {
		changes, err := f.changesAfter(ctx, listed.cursor)
		if err != nil {
			return fmt.Errorf("updating a listing: %w", err)
		}
		listed.answers, listed.cursor, more = append(listed.answers, changes.Answers...), changes.Cursor, changes.More
	}
	f.announce(f.replace(listed.answers))
	f.cursor = listed.cursor
	f.relistAt = time.Now().Add(jitter(f.config.RelistInterval))
	return nil
}

// changesAfter refuses a reply that says there is more but does not move on, which would be polled without pause.
func (f *follower) changesAfter(ctx context.Context, cursor string) (Changes, error) {
	changes, err := f.client.ChangesIn(ctx, f.scope(), cursor)
	if err == nil && changes.More && changes.Cursor == cursor {
		return Changes{}, fmt.Errorf("%w: the feed does not advance", ErrMalformedReply)
	}
	return changes, err
}

func (f *follower) catchUp(ctx context.Context) error {
	for {
		// Age counts from the request: a slow reply is already old.
		askedAt := time.Now()
		changes, err := f.changesAfter(ctx, f.cursor)
		if err != nil {
			return fmt.Errorf("following the feed: %w", err)
		}
		f.cursor = changes.Cursor
		changed := f.merge(changes.Answers)
		if !changes.More {
			f.recordCaughtUp(askedAt, changes)
		}
		f.announce(changed)
		if !changes.More {
			return nil
		}
	}
}

func (f *follower) recordCaughtUp(at time.Time, changes Changes) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.caughtUpAt.IsZero() {
		close(f.synced)
	}
	f.caughtUpAt, f.service, f.freshZones = at, changes.Freshness, changes.FreshZones
	f.dropSpentMarksLocked()
}

type change struct{ before, after *Answer }

// merge takes in those answers from the feed that are newer than what is held.
func (f *follower) merge(answers []Answer) (changed []change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, answer := range answers {
		before := answerIn(f.answers, answer.InstanceID)
		if answer.ChangedAt.After(before.ChangedAt) {
			after := f.asMirrored(answer)
			f.answers[answer.InstanceID] = after
			changed = append(changed, change{before, after})
		}
	}
	return changed
}

// replace swaps in a listing whole. It is strongly consistent, so it outranks
// whatever is held, even answers from a table that has since been replaced.
func (f *follower) replace(answers []Answer) (changed []change) {
	listed := make(map[string]*Answer, len(answers))
	for _, answer := range answers {
		if !answer.ChangedAt.Before(answerIn(listed, answer.InstanceID).ChangedAt) {
			listed[answer.InstanceID] = f.asMirrored(answer)
		}
	}
	f.mu.Lock()
	held := f.answers
	f.answers = listed
	f.mu.Unlock()

	for id, after := range listed {
		if before := answerIn(held, id); !before.ChangedAt.Equal(after.ChangedAt) {
			changed = append(changed, change{before, after})
		}
	}
	for id, before := range held {
		if _, ok := listed[id]; !ok {
			changed = append(changed, change{before, notMirrored(id)})
		}
	}
	return changed
}

// asMirrored blanks the answer of an instance that has left the mirror's scope.
// Its time is kept until the next listing, so that a repeat cannot bring it back.
func (f *follower) asMirrored(answer Answer) *Answer {
	if f.isInScope(answer) && answer.Reason != ReasonNeverSeen {
		return &answer
	}
	blank := notMirrored(answer.InstanceID)
	blank.ChangedAt = answer.ChangedAt
	return blank
}

func (f *follower) isInScope(answer Answer) bool {
	switch scope := f.scope(); {
	case scope.Cluster == "" || answer.Cluster == scope.Cluster || slices.Contains(answer.Clusters, scope.Cluster):
		return true
	case answer.Cluster != "":
		return false
	default:
		return answer.Clusters == nil || !scope.SkipUntagged
	}
}

func (f *follower) announce(changed []change) {
	for _, c := range changed {
		if c.before.Reason != ReasonNotMirrored || c.after.Reason != ReasonNotMirrored {
			after := *c.after
			after.unshare()
			f.config.OnChange(*c.before, after)
		}
	}
}
