{{- /* files/velero-guard.yaml is in artifacts/policy. It shares the switch of the other policy, so that one value leaves out all. */}}
{{- if dig "enabled" true (.Values.fluxGuard | default dict) }}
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
