package rollcall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

// DefaultPollInterval is the default of [MirrorConfig.PollInterval].
const DefaultPollInterval = time.Second

const (
	defaultMaxStaleness   = 5 * time.Second
	defaultMissedPolls    = 4
	defaultRelistInterval = time.Hour
	defaultMarkLifetime   = 15 * time.Minute
	maxNameLength         = 128
)

// Errors from [Mirror.Err].
var (
	// ErrNotSynced means that the mirror has not yet caught up with the service.
	ErrNotSynced = errors.New("mirror has not synced")
	// ErrStale means that the mirror has lost the service, or the service has lost EC2.
	ErrStale = errors.New("mirror is stale")
)

// MirrorConfig configures a [Mirror]. Only Name is required.
type MirrorConfig struct {
	// Name identifies the controller in its marks, in 1 to 128 characters.
	Name string
	// Cluster confines the mirror and its marks to that cluster's instances and
	// those whose tags no sweep has read yet. Empty means every instance.
	Cluster string
	// Untagged also mirrors, beside Cluster's, every instance that has no cluster tag.
	Untagged bool
	// PollInterval is the pause between polls of the feed. The default is 1 second.
	PollInterval time.Duration
	// MaxStaleness is how long answers are trusted after the last poll. The
	// default is 5 seconds, or four poll intervals if that is longer.
	MaxStaleness time.Duration
	// RelistInterval is the most time between listings, which clear away
	// expired tombstones. The default is 1 hour.
	RelistInterval time.Duration
	// MarkLifetime is how long the mirror keeps a mark of its own in force.
	// The default is 15 minutes, as is the service's LEAVING_GRACE.
	MarkLifetime time.Duration
	// OnChange is called for each change that the service reports, one at a
	// time and after [Mirror.Lookup] can see it. The mirror does not advance
	// until it returns. For an instance that enters or leaves the mirror,
	// before or after has [ReasonNotMirrored].
	OnChange func(before, after Answer)
	// Logger receives the failures that the mirror retries. The default is [slog.Default].
	Logger *slog.Logger
}

func (c MirrorConfig) withDefaults() MirrorConfig {
	c.PollInterval = cmp.Or(c.PollInterval, DefaultPollInterval)
	c.MaxStaleness = cmp.Or(c.MaxStaleness, max(defaultMaxStaleness, defaultMissedPolls*c.PollInterval))
	c.RelistInterval = cmp.Or(c.RelistInterval, defaultRelistInterval)
	c.MarkLifetime = cmp.Or(c.MarkLifetime, defaultMarkLifetime)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	if c.OnChange == nil {
		c.OnChange = func(_, _ Answer) {}
	}
	return c
}

func (c MirrorConfig) validate() error {
	switch {
	case c.Name == "" || utf8.RuneCountInString(c.Name) > maxNameLength:
		return fmt.Errorf("a mirror's Name must have 1 to %d characters", maxNameLength)
	case min(c.PollInterval, c.MaxStaleness, c.RelistInterval, c.MarkLifetime) < 0:
		return errors.New("a mirror's durations must not be negative")
	case c.MaxStaleness <= c.PollInterval:
		return errors.New("a mirror's MaxStaleness must exceed its PollInterval")
	default:
		return nil
	}
}

// Mirror answers from memory, in the manner of a Kubernetes informer: it lists
// the instances, then follows the change feed. It is safe for concurrent use.
type Mirror struct {
	client *Client
	config MirrorConfig

	started atomic.Bool
	synced  chan struct{} // closed on first catching up
	marked  chan struct{} // wakes the sender of marks
	sending chan struct{} // held while marks are on their way

	mu sync.RWMutex
	// answers has one writer, the follower, so no reply can overtake another.
	// It replaces an answer, and never changes one.
	answers map[string]*Answer
	// marks are laid over answers on the way out, so no reply can erase them.
	marks      map[string]*localMark
	caughtUpAt time.Time
	service    Freshness
	freshZones FreshZones
}

// NewMirror returns a mirror that knows nothing until [Mirror.Run] fills it.
func NewMirror(client *Client, config MirrorConfig) (*Mirror, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("rollcall: %w", err)
	}
	return &Mirror{
		client:  client,
		config:  config,
		synced:  make(chan struct{}),
		marked:  make(chan struct{}, 1),
		sending: make(chan struct{}, 1),
		answers: map[string]*Answer{},
		marks:   map[string]*localMark{},
	}, nil
}

// Name returns the name that the mirror's marks carry.
func (m *Mirror) Name() string { return m.config.Name }

// Run follows the service and delivers marks until ctx ends, retrying every
// failure. It panics if it is called twice.
func (m *Mirror) Run(ctx context.Context) {
	if m.started.Swap(true) {
		panic("rollcall: Mirror.Run called twice")
	}
	var sender sync.WaitGroup
	sender.Go(func() { m.sendMarks(ctx) })
	(&follower{Mirror: m}).run(ctx)
	sender.Wait()
}

// WaitForSync waits until the mirror has caught up with the service once.
// If ctx ends first, the error wraps [ErrNotSynced].
func (m *Mirror) WaitForSync(ctx context.Context) error {
	select {
	case <-m.synced:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("rollcall: %w: %w", ErrNotSynced, ctx.Err())
	}
}

var (
	errFeedSilent   = fmt.Errorf("%w: no recent poll of the feed succeeded", ErrStale)
	errServiceStale = fmt.Errorf("%w: the service has no recent complete sweep", ErrStale)
)

// Err returns nil while all of the mirror's answers can be trusted, and otherwise
// [ErrNotSynced] or an error that wraps [ErrStale].
func (m *Mirror) Err() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.errLocked()
}

func (m *Mirror) errLocked() error {
	switch {
	case m.caughtUpAt.IsZero():
		return ErrNotSynced
	case !m.isFollowingLocked():
		return errFeedSilent
	case m.service.Stale:
		return errServiceStale
	default:
		return nil
	}
}

// Lookup answers for an ID in any form that [InstanceID] reads, with no network
// call. While [Mirror.Err] is not nil, both truths are [Unknown] and the other
// facts are the last known. There are two exceptions: the mirror's own marks
// still hold, and while only the service's sweeps are behind, so do the answers
// for terminated instances and for zones that sweeps can still read.
func (m *Mirror) Lookup(id string) Answer {
	instanceID, _ := InstanceID(id)
	m.mu.RLock()
	answer := m.answerLocked(answerIn(m.answers, instanceID), m.isFollowingLocked())
	m.mu.RUnlock()
	answer.ID = id
	return answer
}

// HasInstance is that field of [Mirror.Lookup]'s answer. It allocates nothing,
// which suits a loop over every node.
func (m *Mirror) HasInstance(id string) Truth { return m.verdict(id).hasInstance }

// Exists is that field of [Mirror.Lookup]'s answer, as cheaply as [Mirror.HasInstance].
func (m *Mirror) Exists(id string) Truth { return m.verdict(id).exists }

// Snapshot returns what [Mirror.Lookup] says of each instance that the service
// has reported, in order of ID.
func (m *Mirror) Snapshot() []Answer {
	m.mu.RLock()
	following := m.isFollowingLocked()
	answers := make([]Answer, 0, len(m.answers))
	for _, held := range m.answers {
		if held.Reason != ReasonNotMirrored {
			answers = append(answers, m.answerLocked(held, following))
		}
	}
	m.mu.RUnlock()
	slices.SortFunc(answers, func(a, b Answer) int { return cmp.Compare(a.ID, b.ID) })
	return answers
}

func (m *Mirror) isFollowingLocked() bool {
	return !m.caughtUpAt.IsZero() && time.Since(m.caughtUpAt) <= m.config.MaxStaleness
}

// verdict is the part of an answer that staleness and the mirror's own marks can change.
type verdict struct {
	hasInstance, exists Truth
	reason              Reason
	mark                *localMark // if one is in force
}

func (m *Mirror) verdict(id string) verdict {
	instanceID, _ := InstanceID(id)
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.verdictLocked(answerIn(m.answers, instanceID), m.isFollowingLocked())
}

func (m *Mirror) verdictLocked(held *Answer, following bool) verdict {
	v := verdict{reason: ReasonMirrorStale}
	if following && m.service.vouchesFor(held, m.freshZones) {
		v = verdict{hasInstance: held.HasInstance, exists: held.Exists, reason: held.Reason}
	}
	if mark := m.marks[held.InstanceID]; mark != nil && mark.inForce() {
		v.mark = mark
		if v.hasInstance != No {
			v.hasInstance, v.reason = No, ReasonMarked
		}
	}
	return v
}

func (m *Mirror) answerLocked(held *Answer, following bool) Answer {
	answer, v := *held, m.verdictLocked(held, following)
	answer.unshare()
	answer.HasInstance, answer.Exists, answer.Reason = v.hasInstance, v.exists, v.reason
	if v.mark != nil && answer.MarkedBy == "" {
		answer.MarkedAt, answer.MarkedBy = v.mark.at, m.config.Name
	}
	return answer
}

func answerIn(answers map[string]*Answer, id string) *Answer {
	if answer, ok := answers[id]; ok {
		return answer
	}
	return notMirrored(id)
}

func notMirrored(id string) *Answer {
	return &Answer{ID: id, InstanceID: id, Reason: ReasonNotMirrored}
}
