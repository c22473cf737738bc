apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      initContainers:
        - {{ include "ringcache-sidecar.container" .Values.ringcache }}
      volumes:
        - {{ include "ringcache-sidecar.volume" .Values.ringcache }}
      containers:
        - name: application
          image: {{ .Values.image }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
