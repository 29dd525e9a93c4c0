package karpenter

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"
	"sigs.k8s.io/karpenter/pkg/cloudprovider"

	"rollcall.example/rollcall"
)

// refreshInterval is how long one listing serves. An instance has been missing
// for minutes before it is not_found, so a listing this recent has missed it too.
const refreshInterval = 30 * time.Second

// Decorate returns a provider whose Get reports NodeClaimNotFound for a
// terminated instance, whatever the given provider has cached. For one that is
// only absent, the provider refreshes its cache and decides.
func Decorate(provider cloudprovider.CloudProvider, mirror *rollcall.Mirror) cloudprovider.CloudProvider {
	return &decorator{CloudProvider: provider, mirror: mirror}
}

type decorator struct {
	cloudprovider.CloudProvider
	mirror *rollcall.Mirror

	mu          sync.Mutex // held during a listing, so that concurrent calls share it
	refreshedAt time.Time
}

func (d *decorator) Get(ctx context.Context, providerID string) (*karpv1.NodeClaim, error) {
	if answer := d.mirror.Lookup(providerID); answer.Exists == rollcall.No {
		if answer.Reason == rollcall.ReasonTerminated {
			return nil, cloudprovider.NewNodeClaimNotFoundError(fmt.Errorf("rollcall: %s is terminated", answer.InstanceID))
		}
		d.refreshCache(ctx, answer.InstanceID)
	}
	return d.CloudProvider.Get(ctx, providerID)
}

// refreshCache makes the provider evict what EC2 no longer lists, so that its Get
// asks EC2 by ID. The listing itself proves nothing: it omits live instances in
// an impaired zone, which the provider knows to keep.
func (d *decorator) refreshCache(ctx context.Context, instanceID string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.refreshedAt) < refreshInterval {
		return
	}
	if _, err := d.List(ctx); err != nil {
		logr.FromContextOrDiscard(ctx).Error(err, "cannot confirm that an instance is gone", "instance", instanceID)
	}
	d.refreshedAt = time.Now()
}
