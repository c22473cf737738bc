apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "ringcache.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "ringcache.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ringcache.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- range $field := list "imagePullSecrets" "nodeSelector" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      serviceAccountName: {{ include "ringcache.name" . }}
      enableServiceLinks: false
      # Not an anti-affinity, so that one machine, or an upgrade on two, still has room for all.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {{- include "ringcache.selector" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "ringcache.selector" . | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
      # Nothing fails over without an operator, so it leaves a dead machine soon, not in 5 minutes.
      tolerations:
        - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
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
            {{- range .Values.imagePullSecrets }}
            - --node-image-pull-secret={{ .name }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --namespace={{ . }}
            {{- end }}
          env:
            - name: POD_IPS
              valueFrom: {fieldRef: {fieldPath: status.podIPs}}
          ports:
            - {name: metrics, containerPort: 9090}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
