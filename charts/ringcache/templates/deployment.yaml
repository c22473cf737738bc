apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "ringcache.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
spec:
  # Two overlap in an upgrade. That is safe: a topology is stored by compare-and-swap.
  replicas: 1
  selector:
    matchLabels: {{- include "ringcache.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ringcache.labels" . | nindent 8 }}
    spec:
      serviceAccountName: {{ include "ringcache.name" . }}
      enableServiceLinks: false
      # Nothing fails over without the operator, so it leaves a dead machine at once, not in 5 minutes.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 0}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ include "ringcache.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/cache-operator, run]
          args:
            - --node-image={{ include "ringcache.image" . }}
            - --node-image-pull-policy={{ .Values.image.pullPolicy }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
