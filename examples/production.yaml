# With CPU of its own, allowed onto machines that are tainted for caches, and open only to pods of
# its namespace that have the label `cache-client: "true"`.
apiVersion: ringcache.dev/v1alpha1
kind: CacheCluster
metadata:
  name: production
spec:
  shards: 2
  replicasPerShard: 1
  memory: 1Gi
  cpu: 500m
  networkPolicy:
    clients:
      - podSelector:
          matchLabels: {cache-client: "true"}
  podTemplate:
    metadata:
      labels: {team: shop}
    spec:
      tolerations:
        - {key: dedicated, value: cache, effect: NoSchedule}
