{{/* Every setting, with its default. docs/sidecar.md describes them. */}}
{{- define "ringcache-sidecar.defaults" -}}
cluster: ""
image: ""
passwordSecret: {name: "", key: password}
caSecret: {name: "", key: ca.crt}
memory: 256Mi
workers: 1
nearCache: {size: "", stalenessMs: 100}
# 8080 and 9090 are often the application's own.
ports: {redis: 6379, memcached: 11211, http: 18080, metrics: 19090}
# The least `memory` that is allowed, so never above the limit.
requests: {cpu: 50m, memory: 32Mi}
{{- end }}

{{/* The caller's settings over the defaults, as JSON. */}}
{{- define "ringcache-sidecar.settings" -}}
{{- $given := . | default dict }}
{{- $defaults := include "ringcache-sidecar.defaults" . | fromYaml }}
{{- include "ringcache-sidecar.check" (list "" $given $defaults) }}
{{- $settings := mergeOverwrite $defaults (deepCopy $given) }}
{{- $_ := required "ringcache-sidecar: set `cluster` to the name of a CacheCluster" $settings.cluster }}
{{- $_ := required "ringcache-sidecar: set `image` to ringcache's image" $settings.image }}
{{- include "ringcache-sidecar.bounds" $settings }}
{{- if not $settings.passwordSecret.name }}
{{- $name := regexFind "^[^.:]*" $settings.cluster }}
{{- $_ := set $settings.passwordSecret "name" (printf "%s-auth" $name) }}
{{- end }}
{{- toJson $settings }}
{{- end }}

{{/* A library chart has no schema of its own, and a misspelt setting would be ignored. */}}
{{- define "ringcache-sidecar.check" -}}
{{- $path := index . 0 }}
{{- $known := index . 2 }}
{{- range $name, $value := index . 1 }}
{{- if not (hasKey $known $name) }}
{{- fail (printf "ringcache-sidecar: there is no setting `%s%s`; there are %s" $path $name (keys $known | sortAlpha | join ", ")) }}
{{- end }}
{{- $default := get $known $name }}
{{- if kindIs "map" $default }}
{{- if not (kindIs "map" $value) }}
{{- fail (printf "ringcache-sidecar: write `%s` like %s" $name (toJson $default)) }}
{{- end }}
{{- include "ringcache-sidecar.check" (list (printf "%s." $name) $value $default) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Helm would print a large number from a values file as 2.68435456e+08. */}}
{{- define "ringcache-sidecar.amount" -}}
{{ kindIs "string" . | ternary . (int64 .) }}
{{- end }}
