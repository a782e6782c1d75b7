{{- /* files/velero-guard.yaml is in artifacts/policy, which the tests run under. An upgrade with --reuse-values lacks the value. */}}
{{- if dig "enabled" true (.Values.veleroGuard | default dict) }}
{{- range regexSplit "(?m)^---\\s*$" (.Files.Get "files/velero-guard.yaml") -1 }}
{{- $object := fromYaml . }}
{{- $metadata := required "files/velero-guard.yaml is a symbolic link that this checkout lacks: install the packaged chart" $object.metadata }}
{{- $_ := set $metadata "labels" (include "vworkspace.labels" $ | fromYaml) }}
{{- with $object.spec.paramRef }}
{{- $_ := set . "namespace" $.Values.veleroNamespace }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
