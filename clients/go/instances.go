package rollcall

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"
)

// maxBatch is the most IDs that the service takes in one request.
const maxBatch = 1000

// Instance is the reply to [Client.Get].
type Instance struct {
	Answer
	Freshness
	FreshZones FreshZones `json:"fresh_zones"`
}

// Get answers for one ID, in any form that [InstanceID] reads. Other text is
// no error: its answer is [Unknown], with the reason.
func (c *Client) Get(ctx context.Context, id string) (Instance, error) {
	// Only a bare ID goes in a path, because gateways rewrite escaped slashes.
	instanceID, ok := InstanceID(id)
	if !ok {
		batch, err := c.HasInstance(ctx, id)
		if err != nil {
			return Instance{}, err
		}
		return Instance{batch.Answers[0], batch.Freshness, batch.FreshZones}, nil
	}
	instance, err := do(ctx, c, call{method: http.MethodGet, path: "/v1/instances/" + instanceID},
		func(reply Instance) bool { return reply.InstanceID == instanceID })
	instance.ID = id
	return instance, err
}

// Batch holds one answer for each ID asked, in order.
type Batch[A Answer | MarkAnswer] struct {
	Answers []A `json:"answers"`
	Freshness
	FreshZones FreshZones `json:"fresh_zones"`
}

// HasInstance answers for any number of IDs, 1,000 to a request.
func (c *Client) HasInstance(ctx context.Context, ids ...string) (Batch[Answer], error) {
	return inChunks(ctx, c, "/v1/has-instance", idsRequest{IDs: ids}, func(a Answer) string { return a.ID })
}

// MarkRequest names instances that a controller has terminated.
type MarkRequest struct {
	IDs []string
	// By names the controller, in 1 to 128 characters.
	By string
	// Cluster, if set, leaves unmarked the instances of other clusters.
	// The per-cluster IAM policy allows no other kind of mark.
	Cluster string
	// Age is how long ago the marks were made, if they were held up. An instance
	// that has since come back from a warm pool stays unmarked.
	Age time.Duration
}

// MarkAnswer is an instance's answer after [Client.Mark].
type MarkAnswer struct {
	Answer
	AlreadyMarked bool `json:"already_marked"`
	// Refused is empty, or says why the instance was left unmarked.
	Refused Refusal `json:"refused"`
}

// Refusal is a reason for leaving an instance unmarked.
type Refusal string

// RefusalOtherCluster means that the instance belongs to another cluster.
const RefusalOtherCluster Refusal = "other_cluster"

// Mark records that instances no longer count as capacity. After an error some
// of them may be marked; marking those again changes nothing.
func (c *Client) Mark(ctx context.Context, request MarkRequest) (Batch[MarkAnswer], error) {
	path := "/v1/marks"
	if request.Cluster != "" {
		path = clusterPath(request.Cluster, "marks")
	}
	body := idsRequest{IDs: request.IDs, By: request.By, AgeSeconds: int64(request.Age.Seconds())}
	return inChunks(ctx, c, path, body, func(a MarkAnswer) string { return a.ID })
}

type idsRequest struct {
	IDs        []string `json:"ids"`
	By         string   `json:"by,omitempty"`
	AgeSeconds int64    `json:"age_seconds,omitempty"`
}

// inChunks posts a request of any size, and checks that each answer is for the
// ID in its place: callers match them by position.
func inChunks[A Answer | MarkAnswer](ctx context.Context, c *Client, path string, request idsRequest, idOf func(A) string) (Batch[A], error) {
	var all Batch[A]
	for ids := range slices.Chunk(request.IDs, maxBatch) {
		body := request
		body.IDs = ids
		chunk, err := do(ctx, c, call{method: http.MethodPost, path: path, body: body},
			func(reply Batch[A]) bool {
				return slices.EqualFunc(reply.Answers, ids, func(answer A, id string) bool {
					// JSON encoding replaces invalid UTF-8, as this conversion does.
					return idOf(answer) == string([]rune(id))
				})
			})
		if err != nil {
			return Batch[A]{}, err
		}
		if all.Answers == nil {
			all.Freshness = chunk.Freshness
		}
		all = Batch[A]{append(all.Answers, chunk.Answers...), all.orStaler(chunk.Freshness), chunk.FreshZones}
	}
	return all, nil
}

// Filter narrows a listing. The zero value lists every live instance.
type Filter struct {
	Cluster string
	// Unclustered adds, to Cluster's instances, those whose cluster is not known.
	Unclustered bool
	// SkipUntagged leaves out of those the instances that a sweep has listed with no cluster tag.
	SkipUntagged bool
	// Name is a private DNS name, its first label, an address, or a Node's name from a note. It implies Gone.
	Name string
	// Since selects the instances that went at that time or later, oldest first.
	Since time.Time
	Group string
	Zone  string
	State State
	// Gone adds the instances that no longer exist.
	Gone bool
	// PageSize is at most 1,000, which is the default.
	PageSize int
}

func (f Filter) query(cursor string) url.Values {
	query := queryOf(map[string]string{
		"cluster": f.Cluster, "group": f.Group, "zone": f.Zone, "state": string(f.State), "name": f.Name, "cursor": cursor,
	})
	if f.SkipUntagged {
		query.Set("untagged", "false")
	}
	if !f.Since.IsZero() {
		query.Set("since", f.Since.UTC().Format(time.RFC3339Nano))
	}
	if f.Unclustered {
		query.Set("unclustered", "true")
	}
	if f.Gone {
		query.Set("gone", "true")
	}
	if f.PageSize != 0 {
		query.Set("limit", strconv.Itoa(f.PageSize))
	}
	return query
}

// Page is part of a listing, in no order. It may be empty and not be the last.
type Page struct {
	Answers []Answer `json:"answers"`
	// Next is the cursor of the next page, or empty after the last.
	Next string `json:"next"`
	Freshness
	FreshZones FreshZones `json:"fresh_zones"`
}

// ListPage returns the page at cursor, or the first if cursor is empty.
func (c *Client) ListPage(ctx context.Context, filter Filter, cursor string) (Page, error) {
	return do(ctx, c, call{method: http.MethodGet, path: "/v1/instances", query: filter.query(cursor)},
		func(reply Page) bool { return reply.Answers != nil })
}

// List returns a whole listing as one page, or an error and none of it.
func (c *Client) List(ctx context.Context, filter Filter) (Page, error) {
	all, err := c.ListPage(ctx, filter, "")
	for seen := map[string]bool{}; err == nil && all.Next != ""; {
		if seen[all.Next] {
			return Page{}, fmt.Errorf("rollcall: %w: the listing goes round in a circle", ErrMalformedReply)
		}
		seen[all.Next] = true
		var page Page
		page, err = c.ListPage(ctx, filter, all.Next)
		all = Page{append(all.Answers, page.Answers...), page.Next, all.orStaler(page.Freshness), page.FreshZones}
	}
	if err != nil {
		return Page{}, err
	}
	return all, nil
}

// Changes is a stretch of the change feed. It may repeat an earlier answer.
type Changes struct {
	Answers []Answer `json:"answers"`
	// Cursor is where the next call to [Client.Changes] goes on.
	Cursor string `json:"cursor"`
	// More is true when further changes are already waiting.
	More bool `json:"more"`
	Freshness
	FreshZones FreshZones `json:"fresh_zones"`
}

// Changes returns what changed after cursor in a cluster, or in all of them if
// cluster is empty. An empty cursor returns only a cursor for now: take it
// before listing. After [ErrCursorExpired], start again. [Mirror] does all this.
func (c *Client) Changes(ctx context.Context, cluster, cursor string) (Changes, error) {
	return c.ChangesIn(ctx, ChangeFilter{Cluster: cluster}, cursor)
}

// ChangeFilter narrows the feed. The zero value follows every instance.
type ChangeFilter struct {
	// Cluster keeps to that cluster's instances and those whose cluster is not known.
	Cluster string
	// SkipUntagged leaves out of those the instances that a sweep has listed with no cluster tag.
	SkipUntagged bool
}

// ChangesIn is [Client.Changes] with a filter.
func (c *Client) ChangesIn(ctx context.Context, filter ChangeFilter, cursor string) (Changes, error) {
	query := queryOf(map[string]string{"cluster": filter.Cluster, "cursor": cursor})
	if filter.SkipUntagged {
		query.Set("untagged", "false")
	}
	return do(ctx, c, call{method: http.MethodGet, path: "/v1/changes", query: query},
		func(reply Changes) bool { return reply.Answers != nil && reply.Cursor != "" })
}

// History explains an instance's answer.
type History struct {
	// Entries are oldest first.
	Entries []HistoryEntry `json:"history"`
	Answer  Answer         `json:"answer"`
	// Rule is the rule that decided the answer, in words.
	Rule string `json:"rule"`
	Freshness
	FreshZones FreshZones `json:"fresh_zones"`
}

// HistoryEntry is one observation that changed a record.
type HistoryEntry struct {
	At time.Time `json:"at"`
	// Source is "event", "mark" or "sweep".
	Source string `json:"source"`
	What   string `json:"what"`
	By     string `json:"by"`
	Cause  string `json:"cause"`
}

// History returns the observations behind an instance's answer.
func (c *Client) History(ctx context.Context, id string) (History, error) {
	instanceID, ok := InstanceID(id)
	if !ok {
		return History{}, fmt.Errorf("rollcall: %w: %q names no EC2 instance", ErrInvalidRequest, id)
	}
	return do(ctx, c, call{method: http.MethodGet, path: "/v1/instances/" + instanceID + "/history"},
		func(reply History) bool { return reply.Entries != nil })
}
