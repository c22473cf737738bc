{{- define "ringcache.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "ringcache.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "ringcache.selector" -}}
app.kubernetes.io/name: ringcache
app.kubernetes.io/component: operator
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "ringcache.labels" -}}
{{ include "ringcache.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
