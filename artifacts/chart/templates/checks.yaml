{{- /* What the values' schema can't say clearly. */}}
{{- range list "applicationinstances.apps" "operations.ops" "clusters.ops" }}
{{- $name := printf "%s.vworkspace.io" . }}
{{- if lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $name }}
{{- fail (printf "this cluster has the CRD-based operator's CustomResourceDefinition %s. Don't delete it: that would uninstall your applications. Follow docs/moving-from-crds.md" $name) }}
{{- end }}
{{- end }}
{{- with .Values.storage.etcd }}
{{- if and (not .endpoints) (gt (int $.Values.apiserver.replicas) 1) }}
{{- fail "apiserver.replicas above 1 needs an external etcd: set storage.etcd.endpoints, as values-ha.yaml does" }}
{{- end }}
{{- if ne (empty .endpoints) (empty .clientSecret) }}
{{- fail "set both storage.etcd.endpoints and storage.etcd.clientSecret, or neither" }}
{{- end }}
{{- end }}
{{- with .Values.tls.certManager }}
{{- if and .issuerRef (not .enabled) }}
{{- fail "tls.certManager.issuerRef needs tls.certManager.enabled" }}
{{- end }}
{{- end }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace "vworkspace-apiserver" }}
{{- if ne (eq .spec.strategy.type "Recreate") (empty $.Values.storage.etcd.endpoints) }}
{{- fail "this would switch between the embedded and an external etcd, and every object would seem lost. Pass the storage values that you installed with, or follow \"Changing the store\" in docs/high-availability.md" }}
{{- end }}
{{- end }}
