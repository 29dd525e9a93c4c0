package ccm

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	cloudprovider "k8s.io/cloud-provider"

	"rollcall.example/rollcall"
)

// Decorate returns a provider whose InstancesV2 consults the mirror first.
func Decorate(provider cloudprovider.Interface, mirror *rollcall.Mirror) cloudprovider.Interface {
	return &cloud{Interface: provider, mirror: mirror}
}

type cloud struct {
	cloudprovider.Interface
	mirror *rollcall.Mirror
}

var _ cloudprovider.InformerUser = (*cloud)(nil)

func (c *cloud) InstancesV2() (cloudprovider.InstancesV2, bool) {
	provider, ok := c.Interface.InstancesV2()
	if !ok {
		return nil, false
	}
	return &instances{InstancesV2: provider, mirror: c.mirror}, true
}

// SetInformers is optional, so embedding the provider would hide it.
func (c *cloud) SetInformers(factory informers.SharedInformerFactory) {
	if user, ok := c.Interface.(cloudprovider.InformerUser); ok {
		user.SetInformers(factory)
	}
}

type instances struct {
	cloudprovider.InstancesV2
	mirror *rollcall.Mirror
}

// InstanceExists deletes the Node by returning false, so the adapter says that
// on its own only when EC2 itself reported the instance terminated.
func (i *instances) InstanceExists(ctx context.Context, node *corev1.Node) (bool, error) {
	if i.mirror.Exists(node.Spec.ProviderID) == rollcall.Yes {
		return true, nil
	}
	if answer := i.mirror.Lookup(node.Spec.ProviderID); answer.Exists == rollcall.No && answer.Reason == rollcall.ReasonTerminated {
		return false, nil
	}
	return i.InstancesV2.InstanceExists(ctx, node)
}

// InstanceShutdown is true only for a stopped instance, as in the AWS provider.
func (i *instances) InstanceShutdown(ctx context.Context, node *corev1.Node) (bool, error) {
	answer := i.mirror.Lookup(node.Spec.ProviderID)
	if answer.Exists != rollcall.Yes || answer.State == "" {
		return i.InstancesV2.InstanceShutdown(ctx, node)
	}
	return answer.State == rollcall.StateStopped, nil
}
