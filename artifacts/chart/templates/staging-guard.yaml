{{- /* files/staging-guard.yaml is in artifacts/policy, which the tests run under. Only the controller's namespace and labels differ here. */}}
{{- if dig "enabled" true (.Values.stagingGuard | default dict) }}
{{- $text := .Files.Get "files/staging-guard.yaml" | replace ":vworkspace-system:" (printf ":%s:" .Release.Namespace) }}
{{- range regexSplit "(?m)^---\\s*$" $text -1 }}
{{- $object := fromYaml . }}
{{- $metadata := required "files/staging-guard.yaml is a symbolic link that this checkout lacks: install the packaged chart" $object.metadata }}
{{- $_ := set $metadata "labels" (include "vworkspace.labels" $ | fromYaml) }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
