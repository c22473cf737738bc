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
