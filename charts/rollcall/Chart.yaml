apiVersion: v2
name: rollcall
description: The Rollcall agent, which clears dead Nodes and stops surplus scale-ups on a stock cluster
type: application
version: 0.4.0
appVersion: 0.4.0
kubeVersion: ">=1.29.0-0"
