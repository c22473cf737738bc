# For `promtool test rules`, on the chart's alerts. A check without exp_alerts expects none.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: what one cut-off operator sees is no alert
    interval: 1m
    input_series:
      - {series: 'ringcache_operator_shards_down{cache="a", pod="cut"}', values: 3+0x30}
      - {series: 'ringcache_operator_shards_down{cache="a", pod="other"}', values: 0+0x5 1+0x25}
      - {series: 'ringcache_operator_replicas_missing{cache="a", pod="cut"}', values: 3+0x30}
      - {series: 'ringcache_operator_replicas_missing{cache="a", pod="other"}', values: 0+0x5 1+0x25}
    alert_rule_test:
      - {alertname: RingcacheShardDown, eval_time: 6m}
      - alertname: RingcacheShardDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {cache: a, severity: critical}
            exp_annotations: {summary: Some keys of a have no primary.}
      - {alertname: RingcacheReplicaMissing, eval_time: 20m}
      - alertname: RingcacheReplicaMissing
        eval_time: 21m
        exp_alerts:
          - exp_labels: {cache: a, severity: warning}
            exp_annotations: {summary: A shard of a lacks a replica.}

  - name: a short change of leader is no alert
    interval: 1m
    input_series:
      - {series: ringcache_operator_leader, values: 1 0 1 1 0 0 0}
    alert_rule_test:
      - {alertname: RingcacheOperatorDown, eval_time: 1m}
      - alertname: RingcacheOperatorDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No operator leads, and nothing may be failing over."}

  - name: a cluster is unwatched once the last operator with a certificate has restarted
    interval: 1m
    input_series:
      - {series: 'ringcache_operator_cluster_unwatched{cache="a", pod="first"}', values: 1+0x10}
      - {series: 'ringcache_operator_cluster_unwatched{cache="a", pod="last"}', values: 0+0x4 1+0x5}
    alert_rule_test:
      - {alertname: RingcacheClusterUnwatched, eval_time: 6m}
      - alertname: RingcacheClusterUnwatched
        eval_time: 7m
        exp_alerts:
          - exp_labels: {cache: a, severity: critical}
            exp_annotations: {summary: No operator can probe a or fail it over.}

  - name: a pod that has yet to start is not unreachable
    interval: 1m
    input_series:
      - {series: 'up{job="ringcache-node", pod="new", machine="m"}', values: 0 0 0}
      - {series: 'up{job="ringcache-node", pod="old", machine="m"}', values: 1 0 0}
    alert_rule_test:
      - alertname: RingcacheNodeUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: ringcache-node, pod: old, machine: m, severity: warning}
            exp_annotations: {summary: Pod old on m has stopped answering.}

  - name: each failover alerts for ten minutes, the first one too
    interval: 1m
    input_series:
      - {series: 'ringcache_failovers_total{cache="a", keys="kept"}', values: 0 0 1+0x30}
      - {series: 'ringcache_operator_failovers_total{cache="a", keys="lost"}', values: _ _ 1+0x20 2+0x5}
    alert_rule_test:
      - alertname: RingcacheFailover
        eval_time: 2m
        exp_alerts:
          - exp_labels: {cache: a, severity: info}
            exp_annotations: {summary: A replica of a took over from a failed primary.}
      - {alertname: RingcacheFailover, eval_time: 13m}
      - alertname: RingcacheKeysLost
        eval_time: 2m
        exp_alerts: &lost
          - exp_labels: {cache: a, severity: warning}
            exp_annotations: {summary: "A shard of a failed with no copy, and is empty."}
      - {alertname: RingcacheKeysLost, eval_time: 13m}
      - {alertname: RingcacheKeysLost, eval_time: 24m, exp_alerts: *lost}

  - name: a burst of lag is no alert, and one rejected client is
    interval: 1m
    input_series:
      - {series: 'ringcache_replication_lag_bytes{cache="a", shard="0"}', values: 2000000 0 2000000+0x5}
      - {series: 'ringcache_connections_total{cache="a", outcome="accepted"}', values: 0+10x7}
      - {series: 'ringcache_connections_total{cache="a", outcome="rejected"}', values: 0+0x6 1}
    alert_rule_test:
      - {alertname: RingcacheReplicationLag, eval_time: 6m}
      - alertname: RingcacheReplicationLag
        eval_time: 7m
        exp_alerts:
          - exp_labels: {cache: a, shard: "0", severity: warning}
            exp_annotations: {summary: A replica of a stays over 1 MiB behind.}
      - {alertname: RingcacheConnectionsRejected, eval_time: 6m}
      - alertname: RingcacheConnectionsRejected
        eval_time: 7m
        exp_alerts:
          - exp_labels: {cache: a, severity: warning}
            exp_annotations: {summary: A node of a is turning clients away.}

  - name: a change may take its time
    interval: 1m
    input_series:
      - {series: 'ringcache_operator_cluster_ready{cache="a"}', values: 0+0x60}
      - {series: 'ringcache_operator_reconcile_duration_seconds_count{outcome="error"}', values: 0+12x60}
    alert_rule_test:
      - {alertname: RingcacheNotReady, eval_time: 59m}
      - alertname: RingcacheNotReady
        eval_time: 60m
        exp_alerts:
          - exp_labels: {cache: a, severity: warning}
            exp_annotations: {summary: The CacheCluster a has not been Ready for an hour.}
      - {alertname: RingcacheReconcileFailing, eval_time: 14m}
      - alertname: RingcacheReconcileFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The operator keeps failing to apply a CacheCluster.}
