package rollcall

import (
	"encoding/json"
	"slices"
	"time"
)

// Truth is yes, no or unknown. The zero value is [Unknown], so that an empty
// [Answer] cannot be mistaken for a dead instance.
type Truth int8

// The values of a [Truth]. In JSON they are null, true and false.
const (
	Unknown Truth = iota
	Yes
	No
)

// String returns "yes", "no" or "unknown".
func (t Truth) String() string {
	switch t {
	case Yes:
		return "yes"
	case No:
		return "no"
	default:
		return "unknown"
	}
}

// MarshalJSON implements [json.Marshaler].
func (t Truth) MarshalJSON() ([]byte, error) {
	if t != Yes && t != No {
		return []byte("null"), nil
	}
	return json.Marshal(t == Yes)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (t *Truth) UnmarshalJSON(data []byte) error {
	var value *bool
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	switch {
	case value == nil:
		*t = Unknown
	case *value:
		*t = Yes
	default:
		*t = No
	}
	return nil
}

// Reason says why an [Answer] is what it is. A newer service may add reasons.
type Reason string

// Reasons that the service gives.
const (
	ReasonInvalidID        Reason = "invalid_id"
	ReasonUnsupported      Reason = "unsupported"
	ReasonTerminated       Reason = "terminated"
	ReasonNotFound         Reason = "not_found"
	ReasonShuttingDown     Reason = "shutting_down"
	ReasonGroupTerminating Reason = "group_terminating"
	ReasonWarmPool         Reason = "warm_pool"
	ReasonMarked           Reason = "marked"
	ReasonPresent          Reason = "present"
	ReasonNeverSeen        Reason = "never_seen"
)

// Reasons that only a [Mirror] gives. Both truths are then [Unknown].
const (
	// ReasonNotMirrored is for an ID that the mirror holds no answer for.
	ReasonNotMirrored Reason = "not_mirrored"
	// ReasonMirrorStale is for an ID whose answer may be out of date. See [Mirror.Lookup].
	ReasonMirrorStale Reason = "mirror_stale"
)

// State is an instance's state in EC2.
type State string

// The states of an EC2 instance.
const (
	StatePending      State = "pending"
	StateRunning      State = "running"
	StateStopping     State = "stopping"
	StateStopped      State = "stopped"
	StateShuttingDown State = "shutting-down"
	StateTerminated   State = "terminated"
)

// Answer is what Rollcall knows about one instance. Unknown facts are zero.
type Answer struct {
	// ID repeats what was asked. In listings and the feed it is the instance ID.
	ID         string `json:"id"`
	InstanceID string `json:"instance_id"`

	// HasInstance is whether the instance still counts as capacity.
	HasInstance Truth `json:"has_instance"`
	// Exists is whether the machine is still there.
	Exists Truth  `json:"exists"`
	Reason Reason `json:"reason"`

	State State `json:"state"`
	// Group is the Auto Scaling group, and Lifecycle the instance's state in it.
	Group     string   `json:"group"`
	Lifecycle string   `json:"lifecycle"`
	Zone      string   `json:"zone"`
	ZoneID    string   `json:"zone_id"`
	Cluster   string   `json:"cluster"`
	Notices   []Notice `json:"notices"`

	// ChangedAt rises with every change, so it orders one instance's answers.
	ChangedAt time.Time `json:"changed_at,omitzero"`
	GoneAt    time.Time `json:"gone_at,omitzero"`
	MarkedAt  time.Time `json:"marked_at,omitzero"`
	MarkedBy  string    `json:"marked_by"`
	// MarkedByCaller is who the API authenticated. MarkedBy is only the name that it gave.
	MarkedByCaller string `json:"marked_by_caller"`

	InstanceType string `json:"instance_type"`
	// Purchase is "on_demand", "spot", "capacity_block", or a later addition.
	Purchase   string    `json:"purchase"`
	LaunchedAt time.Time `json:"launched_at,omitzero"`
	// Pool is its Karpenter NodePool or managed node group.
	Pool           string `json:"pool"`
	PrivateDNSName string `json:"private_dns_name"`
	PrivateIP      string `json:"private_ip"`
	// Clusters is nil until a sweep has read its tags, and empty if they name no cluster.
	Clusters []string `json:"clusters"`

	Cause Cause `json:"cause"`
	// CausedBy is who asked for its termination, as AWS or the API authenticated them.
	CausedBy string `json:"caused_by"`

	// Unreadable is true when the reason is [ReasonNeverSeen] only because its record cannot be read.
	Unreadable bool `json:"unreadable"`

	// FailedChecks names the failing ones of "system", "instance" and "ebs". It is nil while they are not known.
	FailedChecks []string `json:"failed_checks"`
	// Hibernation is whether a stop may be a hibernation.
	Hibernation Truth `json:"hibernation"`
	// StateReason is EC2's own code for its stop or its termination.
	StateReason string `json:"state_reason"`
	// StoppedAt is set while it is stopped: EC2 had it stopped at this time or later.
	StoppedAt time.Time `json:"stopped_at,omitzero"`
	// NodeName comes from a [Note].
	NodeName    string `json:"node_name"`
	IPv6Address string `json:"ipv6_address"`
	// TerminatedAgainAt is when EC2 last said "terminated", if that was minutes after GoneAt.
	TerminatedAgainAt time.Time `json:"terminated_again_at,omitzero"`
	// RebootedAt is when a repair last rebooted it.
	RebootedAt time.Time `json:"rebooted_at,omitzero"`
}

// unshare gives the answer slices of its own, which a caller may change.
func (a *Answer) unshare() {
	a.Notices, a.Clusters, a.FailedChecks = slices.Clone(a.Notices), slices.Clone(a.Clusters), slices.Clone(a.FailedChecks)
}

// Cause says why an instance is leaving or gone. A newer service may add causes.
type Cause string

// The causes that the service gives.
const (
	CauseSpotInterruption                Cause = "spot_interruption"
	CauseCapacityReservationInterruption Cause = "capacity_reservation_interruption"
	CauseScheduledChange                 Cause = "scheduled_change"
	CauseLaunchFailure                   Cause = "launch_failure"
	CauseInstanceShutdown                Cause = "instance_shutdown"
	CauseHealthCheck                     Cause = "health_check"
	CauseInstanceRefresh                 Cause = "instance_refresh"
	CauseMaxLifetime                     Cause = "max_lifetime"
	CauseRebalance                       Cause = "rebalance"
	CauseScaleIn                         Cause = "scale_in"
	CauseTerminateCall                   Cause = "terminate_call"
	CauseStopCall                        Cause = "stop_call"
	CauseRepair                          Cause = "repair"
)

// Karpenter's causes, which a [Note] gives.
const (
	CauseConsolidation Cause = "consolidation"
	CauseDrift         Cause = "drift"
	CauseExpiry        Cause = "expiry"
	CauseNodeRepair    Cause = "node_repair"
)

// Notice is a warning from AWS about an instance. It changes neither truth.
type Notice struct {
	Kind NoticeKind `json:"kind"`
	At   time.Time  `json:"at"`
}

// NoticeKind says what a [Notice] warns of.
type NoticeKind string

// The kinds of [Notice].
const (
	NoticeSpotInterruption                NoticeKind = "spot_interruption"
	NoticeCapacityReservationInterruption NoticeKind = "capacity_reservation_interruption"
	NoticeRebalanceRecommendation         NoticeKind = "rebalance_recommendation"
	NoticeScheduledChange                 NoticeKind = "scheduled_change"
)

// Freshness says how recently the service compared its records with EC2.
type Freshness struct {
	// SweptAt is the time of the last complete sweep, or zero.
	SweptAt time.Time `json:"swept_at,omitzero"`
	// Stale is true when there has been no complete sweep in five intervals.
	Stale bool `json:"stale"`
}

// FreshZones names the zones whose answers are up to date although the table as a whole is stale.
type FreshZones []string

// VouchesFor reports whether an answer is up to date. A termination is final, so it always is.
// A fresh zone does not vouch for an absence, because only a complete listing could undo a wrong one.
func (f Freshness) VouchesFor(answer Answer, zones FreshZones) bool {
	return f.vouchesFor(&answer, zones)
}

func (f Freshness) vouchesFor(answer *Answer, zones FreshZones) bool {
	return !f.Stale || answer.Reason == ReasonTerminated ||
		answer.Reason != ReasonNotFound && slices.Contains(zones, answer.Zone)
}

// orStaler keeps the worse of two, for a reply that took several requests.
func (f Freshness) orStaler(other Freshness) Freshness {
	if other.SweptAt.Before(f.SweptAt) {
		f.SweptAt = other.SweptAt
	}
	f.Stale = f.Stale || other.Stale
	return f
}
