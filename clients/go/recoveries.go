package rollcall

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// Recovery is the record of one Node's recovery, from its last heartbeat until its pods are Ready again.
type Recovery struct {
	Cluster  string    `json:"cluster"`
	Node     string    `json:"node"`
	Instance string    `json:"instance"`
	BeganAt  time.Time `json:"began_at"`
	AsOf     time.Time `json:"as_of"`
	// Stage ends as "recovered", or as "returned" if the machine came back.
	Stage          string    `json:"stage"`
	WaitingFor     string    `json:"waiting_for,omitempty"`
	Until          time.Time `json:"until,omitzero"`
	NeedsAttention bool      `json:"needs_attention"`
	EndedAt        time.Time `json:"ended_at,omitzero"`
	// Finding is what the stack recognised in the console output.
	Finding string `json:"finding,omitempty"`
	Steps   []struct {
		Step string    `json:"step"`
		At   time.Time `json:"at"`
		What string    `json:"what"`
	} `json:"steps"`
	Pods        []RecoveryPod `json:"pods"`
	PodsOmitted int           `json:"pods_omitted"`
	Volumes     []string      `json:"volumes"`
	// Totals counts the pods, in a brief listing too.
	Totals struct {
		Pods        int       `json:"pods"`
		Ready       int       `json:"ready"`
		DownSeconds *int      `json:"down_seconds"`
		DownSince   time.Time `json:"down_since,omitzero"`
	} `json:"totals"`
}

// RecoveryPod is a pod that was on the Node.
type RecoveryPod struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       string    `json:"uid"`
	Owner     string    `json:"owner,omitempty"`
	Selector  string    `json:"selector"`
	DownAt    time.Time `json:"down_at,omitzero"`
	ReadyAt   time.Time `json:"ready_at,omitzero"`
	// DownSeconds is nil until the pod or its replacement is Ready.
	DownSeconds *int   `json:"down_seconds"`
	Replacement string `json:"replacement,omitempty"`
	Abandoned   bool   `json:"abandoned"`
}

// RecoveryFilter selects recoveries. The zero value selects all.
type RecoveryFilter struct {
	Cluster, Node, Instance string
	// Since leaves out those that ended earlier.
	Since    time.Time
	OpenOnly bool
	// Brief leaves Steps, Pods and Volumes empty, which is much faster.
	Brief    bool
	PageSize int
}

// RecoveryPage is one page of recoveries. Next is empty on the last.
type RecoveryPage struct {
	Recoveries []Recovery `json:"recoveries"`
	Next       string     `json:"next"`
}

// Recoveries returns the page at cursor, which is empty for the first.
func (c *Client) Recoveries(ctx context.Context, filter RecoveryFilter, cursor string) (RecoveryPage, error) {
	query := url.Values{}
	set := func(name, value string, isGiven bool) {
		if isGiven {
			query.Set(name, value)
		}
	}
	set("cluster", filter.Cluster, filter.Cluster != "")
	set("node", filter.Node, filter.Node != "")
	set("instance", filter.Instance, filter.Instance != "")
	set("since", filter.Since.UTC().Format(time.RFC3339Nano), !filter.Since.IsZero())
	set("open", "true", filter.OpenOnly)
	set("brief", "true", filter.Brief)
	set("limit", strconv.Itoa(filter.PageSize), filter.PageSize > 0)
	set("cursor", cursor, cursor != "")
	return do(ctx, c, call{method: http.MethodGet, path: "/v1/recoveries", query: query},
		func(reply RecoveryPage) bool { return reply.Recoveries != nil })
}

// RepairStatus says whether one cluster's instances can be repaired now.
type RepairStatus struct {
	Cluster string `json:"cluster"`
	Enabled bool   `json:"enabled"`
	// Used counts the places of PerHour that the last hour's repairs hold.
	Used    int `json:"used"`
	PerHour int `json:"per_hour"`
	// Pause is nil unless one is in force.
	Pause *struct {
		Since  time.Time `json:"since"`
		Until  time.Time `json:"until"`
		By     string    `json:"by"`
		Reason string    `json:"reason"`
	} `json:"pause"`
}

// Pause refuses the cluster's repairs for a time, in place of any earlier pause. A length of zero resumes them.
func (c *Client) Pause(ctx context.Context, cluster string, length time.Duration, reason string) (RepairStatus, error) {
	if length != 0 && length < time.Second {
		return RepairStatus{}, fmt.Errorf("%w: a pause lasts at least a second", ErrInvalidRequest)
	}
	body := map[string]any{"seconds": int64(length / time.Second), "reason": reason}
	return do(ctx, c, call{method: http.MethodPost, path: clusterPath(cluster, "pause"), body: body},
		func(reply RepairStatus) bool { return reply.Cluster != "" })
}
