// Package rollcall asks a Rollcall service whether EC2 instances still exist.
//
// A [Client] makes one request per question. A [Mirror] keeps a cluster's
// answers in memory, for controllers that ask about every node in every loop.
// The Mirror example's startMirror is what each adapter's steps call.
//
// Each [Answer] settles two questions with a three-valued [Truth]. Act only on
// [Yes] and [No]: [Unknown] never means that an instance is gone.
//
// # Installing
//
// The modules are not published, so point go.mod at a checkout and run go mod tidy:
//
//	replace (
//		rollcall.example/rollcall => ../rollcall/clients/go
//		rollcall.example/rollcall/adapters => ../rollcall/clients/go/adapters
//	)
//
// Give the controller's role infra/controller-read.json, or
// infra/controller-mark.json if it marks, and then set [MirrorConfig.Cluster]
// to the cluster that the policy names. Upgrade the stack before the client.
//
// # When Rollcall is down
//
// A mirror answers [Unknown] before its first sync, once it has not caught up
// for [MirrorConfig.MaxStaleness], and wherever the service's table is stale.
// The table of a local mode with no account always is. Export [Mirror.Err] as a
// metric, but fail no liveness probe on it: the adapters work without Rollcall.
//
// A mirror's own marks apply even then. Those that wait to be delivered are in
// memory, so a restart during an outage loses them.
//
// Each poll is a billed request, so a longer [MirrorConfig.PollInterval] costs less.
package rollcall
