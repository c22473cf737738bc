{{- /* Not in crds/, which Helm never upgrades. It is kept, since every cache would go with it. */}}
{{- if not .Values.skipCRD }}
{{- $crd := .Files.Get "files/cachecluster.yaml" | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
{{- toYaml $crd }}
{{- end }}
