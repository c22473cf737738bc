{{- /* `helm upgrade --reuse-values` brings no defaults for what the last release lacked. */}}
{{- $monitoring := .Values.monitoring | default dict }}
{{- $labels := merge (include "ringcache.labels" . | fromYaml) ($monitoring.labels | default dict) }}

{{- if $monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "ringcache.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "ringcache.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: 10s
      scrapeTimeout: 5s
      relabelings:
        - {action: replace, targetLabel: job, replacement: ringcache-operator}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-nodes
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  namespaceSelector:
    {{- with .Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels:
      app.kubernetes.io/name: ringcache
      app.kubernetes.io/managed-by: cache-operator
  podMetricsEndpoints:
    - port: metrics
      interval: 10s
      scrapeTimeout: 5s
      relabelings:
        - {action: replace, targetLabel: job, replacement: ringcache-node}
        - {action: replace, targetLabel: cache_namespace, sourceLabels: [__meta_kubernetes_namespace]}
        - {action: replace, targetLabel: cache, sourceLabels: [__meta_kubernetes_pod_label_ringcache_dev_cluster]}
        - {action: replace, targetLabel: shard, sourceLabels: [__meta_kubernetes_pod_label_ringcache_dev_shard]}
        - {action: replace, targetLabel: machine, sourceLabels: [__meta_kubernetes_pod_node_name]}
{{- end }}

{{- if $monitoring.alerts }}
{{- $alerts := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- with $url := $monitoring.runbookURL }}
{{- range (first $alerts.groups).rules }}
{{- $_ := set .annotations "runbook_url" (print $url "#" (lower .alert)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}-alerts
  namespace: {{ .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- toYaml $alerts | nindent 2 }}
{{- end }}

{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  ringcache.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
