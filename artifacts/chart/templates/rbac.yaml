{{- /* files/rbac is artifacts/rbac, which the tests run under. Only the namespace and labels differ here. */}}
{{- $files := .Files.Glob "files/rbac/*.yaml" }}
{{- if not $files }}
{{- fail "files/rbac is a symbolic link that this checkout lacks: install the packaged chart" }}
{{- end }}
{{- range $path, $_ := $files }}
{{- if not (and $.Values.tls.certManager.enabled (eq (base $path) "apiserver-tls.yaml")) }}
{{- range regexSplit "(?m)^---\\s*$" ($.Files.Get $path) -1 }}
{{- with $object := fromYaml . }}
{{- $metadata := required (printf "%s holds something that is not an object" $path) $object.metadata }}
{{- range $named := append ($object.subjects | default list) $metadata }}
{{- if eq (get $named "namespace") "vworkspace-system" }}
{{- $_ := set $named "namespace" $.Release.Namespace }}
{{- end }}
{{- end }}
{{- $_ := merge $metadata (dict "labels" (include "vworkspace.labels" $ | fromYaml)) }}
{{- /* After an uninstall, Flux goes on running every release with these roles. */}}
{{- if eq (base $path) "deployer.yaml" }}
{{- $_ := merge $metadata (dict "labels" (dict "vworkspace.io/keep" "true") "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
---
{{ toYaml $object }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- range list "apiserver" "controller" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "vworkspace.metadata" (list $ .) | nindent 2 }}
{{- end }}
