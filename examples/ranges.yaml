# Keys go to shards by their first character: before M, and from M on.
apiVersion: ringcache.dev/v1alpha1
kind: CacheCluster
metadata:
  name: ranges
spec:
  shards: 2
  partitioning:
    strategy: Range
    boundaries: ["M"]  # quoted, since YAML reads N and Y as booleans
