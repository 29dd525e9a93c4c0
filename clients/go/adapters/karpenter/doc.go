// Package karpenter keeps Karpenter's instance cache from hiding a dead instance.
//
// Karpenter skips a Node's drain if its provider's Get finds no instance, but
// the AWS provider answers from a cache. With this adapter, Get reports NotFound
// for a terminated instance whatever the cache holds. For one that is only
// absent, it has the provider list again and then ask EC2.
//
// Few need it: since v1.14.1 Karpenter clears its own ghosts at its next
// listing, so the adapter saves at most two minutes. You must build Karpenter
// yourself, and EKS Auto Mode's cannot be changed.
//
// # Lines to add
//
// In cmd/controller/main.go, put the adapter innermost among the decorators:
//
//	mirror := startMirror(ctx, "karpenter")
//	overlayUndecoratedCloudProvider := metrics.Decorate(karpenter.Decorate(awsCloudProvider, mirror))
//
// Run it with ROLLCALL_ENDPOINT, CLUSTER_NAME and the read policy. It has no
// marks to recover, so startMirror need not wait for a sync.
//
// These lines were built into aws/karpenter-provider-aws v1.14.1, and run on emulators.
package karpenter
