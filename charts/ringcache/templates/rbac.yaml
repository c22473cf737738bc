apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "ringcache.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "ringcache.name" . }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
rules:
  - apiGroups: [ringcache.dev]
    resources: [cacheclusters]
    verbs: [list, watch]
  - apiGroups: [ringcache.dev]
    resources: [cacheclusters/status]
    verbs: [patch]
  # For `blockOwnerDeletion` on the children.
  - apiGroups: [ringcache.dev]
    resources: [cacheclusters/finalizers]
    verbs: [update]
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch]
  # To label them, and to replace those that are outdated or on a dead machine.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  # For their zones, and whether they are alive.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # To see that one is being deleted, so that its nodes wait for no successor.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Generated once, and never listed or changed.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
  # The topology.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "ringcache.name" . }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "ringcache.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ringcache.name" . }}
    namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "ringcache.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ringcache-operator]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "ringcache.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "ringcache.name" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ringcache.name" . }}
    namespace: {{ .Release.Namespace }}
