image:
  # Build the image from the Dockerfile, and name the registry that you pushed it to.
  repository: tailwater
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Give a Secret with the keys token, secret-key and, optionally, read-token. Or give the values, and the chart makes one.
auth:
  existingSecret: ""
  token: ""
  readToken: ""
  secretKey: ""

# Give a Secret with the keys tls.crt, tls.key and ca.crt. Or give the PEM text, and the chart makes one.
# The certificate must name *.FULLNAME-nodes.NAMESPACE.svc.CLUSTER_DOMAIN, and the name that clients use.
tls:
  existingSecret: ""
  certificate: ""
  key: ""
  authority: ""

# Allows an install with no auth or no tls. Whoever reaches the pods can then read or change everything.
insecure: false

# Taken when the cluster is created.
cluster:
  replicas: 3
  shards: 16

# How long a node is down before its replicas are rebuilt elsewhere.
replaceAfter: 5m
log: info
# json or text.
logFormat: json
# The most tables that get series of their own on each node.
metricsTables: 1000

coordinator:
  replicas: 3
  # The node's own budget. Keep the container's limit well above it.
  memory: 512MiB
  resources:
    requests: {cpu: 250m, memory: 1Gi}
    limits: {memory: 1Gi}
  storage:
    size: 5Gi
    # Empty means the default class.
    className: ""
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  extraEnv: []

worker:
  replicas: 3
  memory: 2GiB
  resources:
    requests: {cpu: "1", memory: 3Gi}
    limits: {memory: 3Gi}
  storage:
    size: 50Gi
    className: ""
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  extraEnv: []

# Keeps the pods of one role apart. With `preferred` they may share a machine, and its loss may stop the cluster.
antiAffinity:
  mode: required
  topologyKey: kubernetes.io/hostname

ports:
  grpc: 7410
  postgres: 7432
  http: 7480

# The Service for clients. It leads to the workers.
service:
  type: ClusterIP
  annotations: {}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The alerts in files/alerts.yaml. Needs the Prometheus Operator and serviceMonitor.
prometheusRule:
  enabled: false
  labels: {}

# A ConfigMap with files/dashboard.json, under the label that Grafana's sidecar looks for.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

clusterDomain: cluster.local
fullnameOverride: ""
