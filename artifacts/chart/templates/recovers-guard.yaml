{{- /* files/recovers-guard.yaml is in artifacts/policy, which the tests run under. Only the labels differ here. */}}
{{- if dig "enabled" true (.Values.recoversGuard | default dict) }}
{{- $text := .Files.Get "files/recovers-guard.yaml" }}
{{- range regexSplit "(?m)^---\\s*$" $text -1 }}
{{- $object := fromYaml . }}
{{- $metadata := required "files/recovers-guard.yaml is a symbolic link that this checkout lacks: install the packaged chart" $object.metadata }}
{{- $_ := set $metadata "labels" (include "vworkspace.labels" $ | fromYaml) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
