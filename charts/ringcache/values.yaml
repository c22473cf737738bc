# One image runs the operator and the cache nodes.
image:
  repository: ringcache
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# Operator pods. Each of them can fail a shard over; their leader applies manifests.
replicas: 2

# The operator's own. It has no CPU limit, because throttling would delay a failover.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

# Secrets with which the image is pulled, each as {name: NAME}. Nodes use the same names, in their
# own namespaces, unless their CacheCluster gives others.
imagePullSecrets: []

# The only namespaces whose CacheClusters are managed, and in which the operator has rights.
# Empty means all.
watchNamespaces: []

# Leaves the CRD to something else, such as another release of this chart.
skipCRD: false

# For the operator's pods.
nodeSelector: {}
tolerations: []
priorityClassName: ""
podAnnotations: {}

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitors: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, such as the label by which your Prometheus selects them.
  labels: {}
  # Where your copy of docs/monitoring.md is. Each alert then links to its entry.
  runbookURL: ""
