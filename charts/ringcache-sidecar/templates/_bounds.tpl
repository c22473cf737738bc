{{/* Refuses what `cache-node sidecar` would, which otherwise shows only as a pod that never starts. */}}
{{- define "ringcache-sidecar.bounds" -}}
{{- $memory := include "ringcache-sidecar.bytes" .memory | int64 }}
{{- if or (lt $memory (mul 32 1024 1024)) (gt $memory (mul 1024 1024 1024 1024)) }}
{{- fail "ringcache-sidecar: `memory` must be from 32Mi to 1Ti, written like 256Mi, 1G or 1.5Gi" }}
{{- end }}
{{- if gt (include "ringcache-sidecar.bytes" .requests.memory | int64) $memory }}
{{- fail "ringcache-sidecar: `requests.memory` is above `memory`, which is the limit; raise `memory`" }}
{{- end }}
{{- $most := div $memory (mul 16 1024 1024) }}
{{- if or (lt (int64 .workers) 1) (gt (int64 .workers) $most) }}
{{- fail (printf "ringcache-sidecar: `workers` must be from 1 to %d; each needs 16Mi of `memory`" $most) }}
{{- end }}
{{- if .nearCache.size }}
{{- $size := include "ringcache-sidecar.bytes" .nearCache.size | int64 }}
{{- if and (ne $size 0) (or (lt $size (mul 64 1024)) (gt $size (div $memory 4))) }}
{{- fail "ringcache-sidecar: `nearCache.size` must be from 64Ki to a quarter of `memory`, written like 16Mi" }}
{{- end }}
{{- if or (lt (int64 .nearCache.stalenessMs) 1) (gt (int64 .nearCache.stalenessMs) 3600000) }}
{{- fail "ringcache-sidecar: `nearCache.stalenessMs` must be a number from 1 to 3600000" }}
{{- end }}
{{- end }}
{{- end }}

{{/* Of an amount of memory, or -1 if it is none. */}}
{{- define "ringcache-sidecar.bytes" -}}
{{- $text := include "ringcache-sidecar.amount" . }}
{{- $number := regexFind "^[0-9]*[.]?[0-9]+" $text }}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 }}
{{- $unit := get $units (trimPrefix $number $text) }}
{{- if and $number $unit }}{{ mulf $number $unit | ceil | int64 }}{{ else }}-1{{ end }}
{{- end }}
