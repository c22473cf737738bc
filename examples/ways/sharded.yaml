# Shards share the keys, and a sidecar gives the application all of them on 127.0.0.1.
apiVersion: ringcache.dev/v1alpha1
kind: CacheCluster
metadata:
  name: demo
spec:
  shards: 3
  replicasPerShard: 1
---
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
            - sidecar
            - --cluster=demo
            - --password-file=/etc/ringcache/password
            - --memory=256Mi
            - --workers=1
            - --http-port=18080
            - --memcached-port=11211
            - --metrics-port=19090
            - --redis-port=6379
            - --metrics-bind=$(POD_IP)
            - --log-format=json
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - name: RINGCACHE_MACHINE
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: RINGCACHE_ZONE
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}
          # The limit is the same as --memory.
          resources:
            requests: {cpu: 50m, memory: 32Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            - {name: ringcache, mountPath: /etc/ringcache, readOnly: true}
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
      volumes:
        # Unlike a variable, a mounted Secret follows a change of the password.
        - name: ringcache
          projected:
            sources:
              - secret:
                  name: demo-auth
                  items: [{key: password, path: password}]
