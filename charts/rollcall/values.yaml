# The stack's Endpoint output. Required. `rollcall connect` prints this, cluster and podIdentity.
endpoint: ""
# The cluster's name, as in its instances' tags. Required.
cluster: ""

image:
  # Where you pushed the image of the release.
  repository: rollcall
  # The default is the chart's version.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

autoscaler:
  # Tell stock Cluster Autoscaler which Nodes are leaving.
  enabled: false
  # Where it writes its status: its own --namespace and --status-config-map-name.
  namespace: kube-system
  statusConfigMap: cluster-autoscaler-status

fencing:
  # Free a dead Node's pods and volumes, and delete it. False also stops unlisted, stopped and repair.
  enabled: false
  # Also fence a Node, not Ready for an hour, whose instance no sweep has ever listed.
  unlisted: false
  # Also free a stopped machine's pods and volumes. Its Node is kept.
  stopped: false
  # How many Nodes all replicas together may be tainting and emptying.
  max: 10

repair:
  # Ask the stack to repair a hung machine. It needs fencing, and this cluster in the stack's RepairClusters.
  enabled: false
  # How long after its last heartbeat. At least 1m.
  after: 3m
  # The same once a status check has failed. By default a third of that, and at least 1m.
  afterFailedCheck: ""
  # Rules by label, each with its own waits, actions, budget and exceptions. See docs/repair.md.
  pools: []

cleanUp:
  # After an upgrade, a rollback or an uninstall, a Job takes off the Nodes the imprint of each level that is off.
  enabled: true

admissionPolicy:
  # Let the agent change only its own marks on Nodes. It needs Kubernetes 1.30.
  enabled: false

networkPolicy:
  enabled: false
  # The peers that may read metrics. The default is any.
  metricsFrom: []
  # The default allows HTTPS, DNS and the Pod Identity agent.
  egress: []

podIdentity:
  # Mount EKS Pod Identity's token here, so that pods which start before EKS's webhook knows of the role still get it.
  enabled: false
  # The namespace that the role trusts. An install in any other fails.
  namespace: ""
  region: ""

serviceAccount:
  create: true
  name: rollcall-agent
  # For IRSA, set eks.amazonaws.com/role-arn here.
  annotations: {}

# One of two may be on the Node that dies.
replicas: 2
priorityClassName: system-cluster-critical
resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 256Mi}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
affinity: {}
# The default prefers different zones and Nodes. A constraint with no labelSelector selects the agent's pods.
topologySpreadConstraints: []
# True in an IPv6 cluster, so that probes and Prometheus can reach the pods.
ipv6: false
podAnnotations: {}
podLabels: {}
# Labels for every object.
commonLabels: {}
nameOverride: ""
fullnameOverride: ""
# More variables for the container, such as HTTPS_PROXY.
env: []

monitoring:
  # These two need the Prometheus Operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Labels for those objects, by which your Prometheus selects them.
  labels: {}
