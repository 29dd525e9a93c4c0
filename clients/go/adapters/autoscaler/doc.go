// Package autoscaler answers Cluster Autoscaler's HasInstance from a mirror.
//
// The AWS provider counts an instance for as long as its group lists it, even
// after the autoscaler has terminated it, and so adds too many nodes. With this
// adapter HasInstance is false from the moment DeleteNodes returns. You must
// build the autoscaler yourself, because its gRPC provider has no HasInstance.
// The adapter cannot stop a restarted autoscaler from planning pods onto a dead
// Node that is still Ready; the agent's taint does.
//
// # Lines to add
//
// The package does not import Cluster Autoscaler, whose import path and
// signatures differ between releases. For 1.32 to 1.36, copy decorate and its
// two types from example_test.go into the package core, with CloudProvider and
// NodeGroup as aliases of the autoscaler's own. Then, in core/autoscaler.go:
//
//	provider := cloudBuilder.NewCloudProvider(opts, informerFactory)
//	opts.CloudProvider = decorate(provider, startMirror(context.Background(), "cluster-autoscaler"))
//
// Run it with ROLLCALL_ENDPOINT, CLUSTER_NAME and the mark policy. Keep
// --cloud-provider=aws, because in 1.35 and 1.36 only a provider of that name
// gets AWS's way of comparing groups and reading resources from tags.
//
// Later revisions pass a context to these methods. There, leave out
// [Contextless], and bind the context in the function that DeleteNodes is given.
//
// A build of kubernetes/autoscaler at 55c37cd5eb has run the adapter on
// emulators, as a provider of its own. The lines above follow 1.36.1's source,
// and have not been run.
package autoscaler
