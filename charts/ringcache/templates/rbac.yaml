{{- define "ringcache.cacheRules" }}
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
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch]
  # To label them, and to replace those that are outdated or on a dead machine.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Read by name, and never listed. Updates are for renewing a cluster's own authority.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update]
  # The topology.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
{{- end }}

{{- /* Takes the root, a kind of role, its name and its namespace. Ends where the role's rules begin. */}}
{{- define "ringcache.boundRole" }}
{{- $root := index . 0 }}
{{- $kind := index . 1 }}
{{- $metadata := dict "name" (index . 2) "labels" (include "ringcache.labels" $root | fromYaml) }}
{{- with index . 3 }}{{ $metadata = set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $metadata.name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "ringcache.name" $root }}
    namespace: {{ $root.Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
{{- end }}

{{- $name := include "ringcache.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "ringcache.labels" . | nindent 4 }}

{{- include "ringcache.boundRole" (list . "ClusterRole" $name "") }}
  # For their zones, and whether they are alive.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # To see that one is being deleted, so that its nodes wait for no successor.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
{{- range .Values.watchNamespaces }}
{{- include "ringcache.boundRole" (list $ "Role" (print $name "-caches") .) }}
{{- include "ringcache.cacheRules" . }}
{{- else }}
{{- include "ringcache.cacheRules" . }}
{{- end }}

{{- include "ringcache.boundRole" (list . "Role" $name .Release.Namespace) }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [ringcache-operator]
    verbs: [get, update]
