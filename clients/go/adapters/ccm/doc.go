// Package ccm answers the cloud controller manager's questions from a mirror.
//
// The node lifecycle controller asks EC2 every 5 seconds about each Node that is
// not Ready, and deletes the Node on an empty reply. This adapter answers from
// memory, and keeps a Node whose instance Rollcall knows to exist. It says that
// an instance is gone only if that was terminated, and leaves every doubt to the
// provider. It is for control planes that you run yourself; on EKS, AWS does.
//
// # Lines to add
//
// In cmd/aws-cloud-controller-manager/main.go, after controllerInitializers:
//
//	lifecycle := controllerInitializers[names.CloudNodeLifecycleController]
//	lifecycle.Constructor = func(initContext app.ControllerInitContext, config *cloudcontrollerconfig.CompletedConfig, cloud cloudprovider.Interface) app.InitFunc {
//		mirror := startMirror(context.Background(), "cloud-controller-manager")
//		return app.StartCloudNodeLifecycleControllerWrapper(initContext, config, ccm.Decorate(cloud, mirror))
//	}
//	controllerInitializers[names.CloudNodeLifecycleController] = lifecycle
//
// Decorate the provider for this controller only, because the tagging controller
// needs its concrete type. Run it with ROLLCALL_ENDPOINT, CLUSTER_NAME and the
// read policy.
//
// These lines were built into k8s.io/cloud-provider-aws v1.35.3, and run on emulators.
package ccm
