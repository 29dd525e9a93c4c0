"""Real kubelets and containerd on one machine. Start them through tests/nodes/run."""
