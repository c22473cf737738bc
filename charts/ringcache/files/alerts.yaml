# Each alert has an entry in docs/monitoring.md, and a test in e2e/tests/alerts.test.yaml.
# Operators' gauges go by the best that any of them sees, since one may be cut off.
groups:
  - name: ringcache
    rules:
      - alert: RingcacheShardDown
        expr: min by (cache_namespace, cache) (ringcache_operator_shards_down) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Some keys of {{ $labels.cache }} have no primary.

      - alert: RingcacheOperatorDown
        expr: absent(ringcache_operator_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No operator leads, and nothing may be failing over.

      - alert: RingcacheClusterUnwatched
        # RingcacheShardDown has no series then.
        expr: min by (cache_namespace, cache) (ringcache_operator_cluster_unwatched) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No operator can probe {{ $labels.cache }} or fail it over.

      - alert: RingcacheNodeUnreachable
        # Not a pod that has yet to start.
        expr: up{job="ringcache-node"} == 0 and max_over_time(up{job="ringcache-node"}[30m]) == 1
        for: 20s
        labels: {severity: warning}
        annotations:
          summary: Pod {{ $labels.pod }} on {{ $labels.machine }} has stopped answering.

      - alert: RingcacheFailover
        expr: sum by (cache_namespace, cache) (increase(ringcache_failovers_total{keys="kept"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: A replica of {{ $labels.cache }} took over from a failed primary.

      - alert: RingcacheKeysLost
        # The series begins at 1, in which `increase` sees nothing.
        expr: |
          count by (cache_namespace, cache) (
            increase(ringcache_operator_failovers_total{keys="lost"}[10m]) > 0
            or ringcache_operator_failovers_total{keys="lost"}
              unless last_over_time(ringcache_operator_failovers_total[1h] offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: A shard of {{ $labels.cache }} failed with no copy, and is empty.

      - alert: RingcacheReplicaMissing
        expr: min by (cache_namespace, cache) (ringcache_operator_replicas_missing) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A shard of {{ $labels.cache }} lacks a replica.

      - alert: RingcacheReplicationLag
        expr: max by (cache_namespace, cache, shard) (ringcache_replication_lag_bytes) > 2^20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A replica of {{ $labels.cache }} stays over 1 MiB behind.

      - alert: RingcacheConnectionsRejected
        expr: sum by (cache_namespace, cache) (increase(ringcache_connections_total{outcome="rejected"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A node of {{ $labels.cache }} is turning clients away.

      - alert: RingcacheNotReady
        expr: max by (cache_namespace, cache) (ringcache_operator_cluster_ready) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The CacheCluster {{ $labels.cache }} has not been Ready for an hour.

      - alert: RingcacheReconcileFailing
        expr: sum(rate(ringcache_operator_reconcile_duration_seconds_count{outcome="error"}[2m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator keeps failing to apply a CacheCluster.
