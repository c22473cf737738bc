apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "ringcache.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "ringcache.selector" . | nindent 6 }}
