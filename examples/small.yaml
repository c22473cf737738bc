# One pod, for development. Its keys are lost when it fails.
apiVersion: ringcache.dev/v1alpha1
kind: CacheCluster
metadata:
  name: small
spec:
  shards: 1
  replicasPerShard: 0
  memory: 64Mi
