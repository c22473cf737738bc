# Every field of the spec is optional. These are the defaults.
apiVersion: ringcache.dev/v1alpha1
kind: CacheCluster
metadata:
  name: demo
spec:
  shards: 3
  replicasPerShard: 1
  memory: 256Mi
