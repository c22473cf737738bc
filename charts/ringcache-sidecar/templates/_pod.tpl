{{/* Both give one line of JSON, which is right at any indentation. */}}

{{/* An item of `initContainers`. */}}
{{- define "ringcache-sidecar.container" -}}
{{ include "ringcache-sidecar.settings" . | fromJson | include "ringcache-sidecar.containerYaml" | fromYaml | toJson }}
{{- end }}

{{/* An item of `volumes`. */}}
{{- define "ringcache-sidecar.volume" -}}
{{ include "ringcache-sidecar.settings" . | fromJson | include "ringcache-sidecar.volumeYaml" | fromYaml | toJson }}
{{- end }}

{{- define "ringcache-sidecar.containerYaml" -}}
{{- $memory := include "ringcache-sidecar.amount" .memory -}}
name: ringcache
image: {{ quote .image }}
restartPolicy: Always
args:
  - sidecar
  - {{ printf "--cluster=%s" .cluster | quote }}
  - --password-file=/etc/ringcache/password
  {{- if .caSecret.name }}
  - --ca-file=/etc/ringcache/ca.crt
  {{- end }}
  - --memory={{ $memory }}
  - --workers={{ int .workers }}
  {{- if .nearCache.size }}
  - --near-cache={{ include "ringcache-sidecar.amount" .nearCache.size }}
  - --near-cache-staleness-ms={{ int .nearCache.stalenessMs }}
  {{- end }}
  {{- range $name, $port := .ports }}
  - --{{ $name }}-port={{ int $port }}
  {{- end }}
  # Where the kubelet probes, in either address family.
  - --metrics-bind=$(POD_IP)
  - --log-format=json
env:
  - name: POD_IP
    valueFrom: {fieldRef: {fieldPath: status.podIP}}
  - name: RINGCACHE_MACHINE
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  - name: RINGCACHE_ZONE
    valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
ports:
  - {name: cache-metrics, containerPort: {{ int .ports.metrics }}}
# No readiness probe: trouble with the cache must not take the application out of its Service.
startupProbe:
  httpGet: {path: /readyz, port: {{ int .ports.metrics }}}
  periodSeconds: 1
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /healthz, port: {{ int .ports.metrics }}}
  timeoutSeconds: 3
resources:
  requests: {{ toJson .requests }}
  limits: {memory: {{ quote $memory }}}
volumeMounts:
  - {name: ringcache, mountPath: /etc/ringcache, readOnly: true}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "ringcache-sidecar.volumeYaml" -}}
name: ringcache
projected:
  sources:
    - secret:
        name: {{ quote .passwordSecret.name }}
        items: [{key: {{ quote .passwordSecret.key }}, path: password}]
    {{- if .caSecret.name }}
    - secret:
        name: {{ quote .caSecret.name }}
        items: [{key: {{ quote .caSecret.key }}, path: ca.crt}]
    {{- end }}
{{- end }}
