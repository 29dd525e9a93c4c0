# Values for Karpenter's own chart, which add rollcall-proxy as a native sidecar.
# They need Karpenter 1.4.0 or later: an older chart drops the sidecar, and Karpenter then cannot reach EC2.
# Replace IMAGE and STACK_URL. Helm replaces lists, so merge these two with any that you already set.
controller:
  env:
    - {name: AWS_ENDPOINT_URL_EC2, value: "http://127.0.0.1:7071"}

initContainers:
  - name: rollcall-proxy
    image: IMAGE
    command: [/rollcall-proxy]
    args:
      - --endpoint=STACK_URL
      - --listen=127.0.0.1:7071
      # This takes the kubelet's probes in IPv4 and IPv6 clusters alike.
      - --metrics-listen=[::]:7072
    # It inherits nothing from controller.env. Copy AWS_REGION, HTTPS_PROXY and NO_PROXY, if they are set there.
    env: []
    # This makes it a sidecar: it starts before Karpenter, and stops after it.
    restartPolicy: Always
    ports:
      - {name: proxy-metrics, containerPort: 7072}
    startupProbe:
      httpGet: {path: /healthz, port: 7072}
      periodSeconds: 1
      failureThreshold: 60
    livenessProbe:
      httpGet: {path: /healthz, port: 7072}
      timeoutSeconds: 5
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {memory: 128Mi}
    securityContext:
      runAsNonRoot: true
      runAsUser: 65532
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
