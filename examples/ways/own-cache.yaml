# Every pod of the application has a cache of its own on 127.0.0.1. It needs no operator.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      containers:
        - name: application
          image: shop # yours
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: ringcache
          image: ringcache:0.1.0 # the one that you pushed
          restartPolicy: Always
          args:
            - serve
            - --memory=64Mi
            - --http-port=18080
            - --metrics-port=19090
            - --metrics-bind=$(POD_IP)
            - --log-format=json
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          # A cache fills up, so it asks for all of its memory.
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 64Mi}
          ports:
            - {name: cache-metrics, containerPort: 19090}
          # The application starts when this has passed.
          startupProbe:
            httpGet: {path: /readyz, port: 19090}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: 19090}
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            seccompProfile: {type: RuntimeDefault}
