package rollcall

import (
	"context"
	"net/http"
	"time"
)

// Status is the service's account of itself.
type Status struct {
	Freshness
	FreshZones FreshZones `json:"fresh_zones"`
	// LastSweep is the last sweep that ended, complete or not, or nil.
	LastSweep *SweepReport `json:"last_sweep"`
	// Shifts is nil, rather than empty, if the last sweep could not read them.
	Shifts []Shift `json:"shifts"`
	// Breaker lists the scopes in which nothing is being pruned by absence.
	Breaker []Scope `json:"breaker"`
	// Settings are those in force, by the name of their environment variable.
	Settings map[string]string `json:"settings"`

	// Account and Region are what the table describes. Local mode may know neither.
	Account string `json:"account"`
	Region  string `json:"region"`
	Version string `json:"version"`
	// ClearSince is since when every sweep has been complete, with no shift and no open breaker.
	ClearSince time.Time `json:"clear_since,omitzero"`
	// Arrivals has the latest event of each kind that changed an answer.
	Arrivals []Arrival `json:"arrivals"`
	// Warnings names the settings that are unsafe outside a test.
	Warnings []string `json:"warnings"`
	// StaleZones has the zones that sweeps have stopped reading, each with the last time that one did.
	StaleZones map[string]time.Time `json:"stale_zones"`
	// Repairs has the budget and any pause of each cluster in RepairClusters.
	Repairs []RepairStatus `json:"repairs"`
}

// Arrival says when an event reached the service.
type Arrival struct {
	// Channel is "ec2", "auto_scaling", "hook", "cloud_trail", or a later addition.
	Channel   string    `json:"channel"`
	Dated     time.Time `json:"dated"`
	ArrivedAt time.Time `json:"arrived_at"`
}

// SweepReport says what one comparison of the table with AWS did.
type SweepReport struct {
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
	Complete  bool      `json:"complete"`
	Forced    bool      `json:"forced"`
	// Calls counts requests to AWS by operation.
	Calls map[string]int `json:"calls"`
	// Attempts counts them with their retries.
	Attempts map[string]int `json:"attempts"`

	// Added counts instances that no event had announced.
	Added int `json:"added"`
	// Repaired counts records that events had left wrong.
	Repaired int `json:"repaired"`
	// Filled counts records that only gained detail, such as a zone.
	Filled int `json:"filled"`
	// Lapsed counts marks and departures that came to nothing.
	Lapsed int `json:"lapsed"`
	// Pruned counts records proved absent.
	Pruned int  `json:"pruned"`
	Held   Held `json:"held"`
	// Unreadable counts the instances whose item could not be read.
	Unreadable int `json:"unreadable"`

	Shifts  []Shift  `json:"shifts"`
	Breaker []Scope  `json:"breaker"`
	Errors  []string `json:"errors"`
}

// Held counts, by cause, the records that EC2 did not show but that keep their answer.
type Held struct {
	Unconfirmed      int `json:"unconfirmed"`
	ListedByGroup    int `json:"listed_by_group"`
	ZonalShift       int `json:"zonal_shift"`
	Grace            int `json:"grace"`
	ShiftsUnreadable int `json:"shifts_unreadable"`
	Breaker          int `json:"breaker"`
}

// Shift is an active zonal shift, autoshift or practice run.
type Shift struct {
	// ZoneID is the zone that traffic is shifted away from.
	ZoneID string `json:"zone_id"`
	Kind   string `json:"kind"`
}

// Scope is a part of the fleet for which the breaker can open.
type Scope struct {
	// Kind is "account", "zone" or "cluster".
	Kind string `json:"scope"`
	// Name is empty for the account.
	Name string `json:"name,omitempty"`
}

// Status returns the last sweep's report, the active shifts, the breaker and the settings.
func (c *Client) Status(ctx context.Context) (Status, error) {
	return do(ctx, c, call{method: http.MethodGet, path: "/v1/status"},
		func(reply Status) bool { return reply.Settings != nil })
}
