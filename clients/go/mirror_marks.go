package rollcall

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// ageStep is how finely marks are dated. Those of one age share a request.
const ageStep = 10 * time.Second

var markBackoff = backoff{first: time.Second, limit: maxRetryDelay}

// localMark is a mark made through this mirror. It outlives its delivery, so
// that it still holds if the mirror goes stale afterwards.
type localMark struct {
	at, expiresAt time.Time
	delivered     bool
	// storedAt is the ChangedAt that the service returned on delivery.
	storedAt time.Time
}

func (l *localMark) inForce() bool { return time.Now().Before(l.expiresAt) }

// overruledBy reports whether the service took the instance back after storing
// the mark: it returned from a warm pool, or was never terminated after all.
func (l *localMark) overruledBy(answer *Answer) bool {
	return l.delivered && answer.HasInstance != No && answer.ChangedAt.After(l.storedAt)
}

// Mark records that instances no longer count as capacity. [Mirror.Lookup] says
// so at once, whether or not the service can be reached, and [Mirror.Run]
// delivers the marks. IDs that name no EC2 instance are ignored.
func (m *Mirror) Mark(ids ...string) {
	now := time.Now()
	m.mu.Lock()
	for _, id := range ids {
		if instanceID, ok := InstanceID(id); ok {
			m.marks[instanceID] = &localMark{at: now, expiresAt: now.Add(m.config.MarkLifetime)}
		}
	}
	m.mu.Unlock()

	select {
	case m.marked <- struct{}{}:
	default:
	}
}

// Flush returns nil once the service has had every mark still in force, so that
// they survive this process. After an error [Mirror.Run] goes on trying.
func (m *Mirror) Flush(ctx context.Context) error {
	select {
	case m.sending <- struct{}{}:
		defer func() { <-m.sending }()
	case <-ctx.Done():
		return fmt.Errorf("rollcall: delivering marks: %w", ctx.Err())
	}

	for age, marks := range m.pendingMarksByAge() {
		if err := m.deliver(ctx, marks, age); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) pendingMarksByAge() map[time.Duration]map[string]*localMark {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dropSpentMarksLocked()
	pending, now := map[time.Duration]map[string]*localMark{}, time.Now()
	for id, mark := range m.marks {
		if mark.delivered {
			continue
		}
		age := now.Sub(mark.at).Truncate(ageStep)
		if pending[age] == nil {
			pending[age] = map[string]*localMark{}
		}
		pending[age][id] = mark
	}
	return pending
}

// deliver settles chunk by chunk, which keeps the progress of a delivery that fails midway.
func (m *Mirror) deliver(ctx context.Context, marks map[string]*localMark, age time.Duration) error {
	for ids := range slices.Chunk(slices.Sorted(maps.Keys(marks)), maxBatch) {
		reply, err := m.client.Mark(ctx, MarkRequest{IDs: ids, By: m.config.Name, Cluster: m.config.Cluster, Age: age})
		if err != nil {
			return err
		}
		for _, answer := range reply.Answers {
			m.settle(marks[answer.ID], answer)
			if answer.Refused != "" {
				m.config.Logger.WarnContext(ctx, "rollcall: mark refused", "instance", answer.ID, "reason", answer.Refused)
			}
		}
	}
	return nil
}

func (m *Mirror) settle(sent *localMark, answer MarkAnswer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sent.delivered, sent.storedAt = true, answer.ChangedAt
	// The instance may have been marked again meanwhile; that mark stays.
	if m.marks[answer.ID] == sent && (answer.Refused != "" || answer.HasInstance != No) {
		delete(m.marks, answer.ID)
	}
}

func (m *Mirror) dropSpentMarksLocked() {
	maps.DeleteFunc(m.marks, func(id string, mark *localMark) bool {
		return !mark.inForce() || mark.overruledBy(answerIn(m.answers, id))
	})
}

func (m *Mirror) sendMarks(ctx context.Context) {
	for {
		select {
		case <-m.marked:
		case <-ctx.Done():
			return
		}
		for failures := 1; ; failures++ {
			err := m.Flush(ctx)
			if err == nil || ctx.Err() != nil {
				break
			}
			delay := markBackoff.after(failures)
			m.config.Logger.WarnContext(ctx, "rollcall: cannot deliver marks", "error", err, "retry_in", delay)
			if sleep(ctx, delay) != nil {
				return
			}
		}
	}
}
