package rollcall

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// maxNotes is the most notes that the service takes in one request.
const maxNotes = 100

// RepairRequest asks for one instance's termination or reboot.
type RepairRequest struct {
	ID string `json:"id"`
	// DryRun gives the same reply and changes nothing. With an empty ID it asks only whether the cluster may ask.
	DryRun bool `json:"dry_run"`
	// Why goes in the instance's history.
	Why string `json:"why"`
	// Action is "terminate", the default, or "reboot".
	Action string `json:"action,omitempty"`
}

// RepairReply says that an instance is being terminated or rebooted, or why not.
type RepairReply struct {
	// Terminated means that EC2 accepted the call. The machine may write until its state is [StateTerminated].
	Terminated bool `json:"terminated"`
	// Rebooted means that EC2 accepted the call to reboot.
	Rebooted bool `json:"rebooted"`
	// Refused is empty, or a reason such as "over_budget". A newer service may add reasons.
	Refused string `json:"refused"`
	Message string `json:"message"`
	// Earlier is the cluster's other repairs, by which agents take turns. It comes with "workload_busy".
	Earlier []EarlierRepair `json:"earlier"`
}

// EarlierRepair is a repair of the last hour, and the workloads that it took down.
type EarlierRepair struct {
	InstanceID string    `json:"instance_id"`
	At         time.Time `json:"at"`
	AgeSeconds int       `json:"age_seconds"`
	Took       struct {
		TroubledSince time.Time      `json:"troubled_since"`
		Workloads     map[string]int `json:"workloads"`
	} `json:"took"`
}

// Repair asks the stack to terminate or reboot one of the cluster's instances. A refusal
// is a reply, not an error. Asking again is safe.
func (c *Client) Repair(ctx context.Context, cluster string, request RepairRequest) (RepairReply, error) {
	return do(ctx, c, call{method: http.MethodPost, path: clusterPath(cluster, "repairs"), body: request},
		func(reply RepairReply) bool { return reply.Message != "" })
}

// Note is what only a cluster knows of an instance. It changes neither truth.
type Note struct {
	ID       string `json:"id"`
	NodeName string `json:"node_name"`
	// Cause is empty, or one of Karpenter's.
	Cause Cause `json:"cause,omitempty"`
}

// NotesReply is the reply to [Client.Notes].
type NotesReply struct {
	// Noted counts the notes now on record. The others name no EC2 instance, or another cluster's.
	Noted int `json:"noted"`
}

// Notes records any number of notes on the cluster's instances. Sending one again changes nothing.
func (c *Client) Notes(ctx context.Context, cluster string, notes ...Note) (NotesReply, error) {
	var all NotesReply
	for chunk := range slices.Chunk(notes, maxNotes) {
		body := map[string][]Note{"notes": chunk}
		reply, err := do(ctx, c, call{method: http.MethodPost, path: clusterPath(cluster, "notes"), body: body},
			func(reply struct{ Noted *int }) bool { return reply.Noted != nil })
		if err != nil {
			return NotesReply{}, err
		}
		all.Noted += *reply.Noted
	}
	return all, nil
}

func clusterPath(cluster, route string) string {
	return "/v1/clusters/" + url.PathEscape(cluster) + "/" + route
}
