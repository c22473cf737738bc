# Every node has all the keys, and answers the reads of the clients that reach it. Applications
# connect to Service `copies`, with the password in Secret `copies-auth`.
apiVersion: ringcache.dev/v1alpha1
kind: CacheCluster
metadata:
  name: copies
spec:
  shards: 1
  replicasPerShard: 2
  reads: Spread
