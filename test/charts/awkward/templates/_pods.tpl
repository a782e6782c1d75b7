{{/* Takes the root. The subchart's values lack fsGroup, so its Pods always have one. */}}
{{- define "awkward.podSettings" -}}
terminationGracePeriodSeconds: 1
automountServiceAccountToken: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  {{- if or .Values.fsGroup (not (hasKey .Values "fsGroup")) }}
  fsGroup: 1000
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/*
A container that runs a script and then, with fail, prints the failure and exits.
Takes a dict of root, and optionally name, image, script and fail.
*/}}
{{- define "awkward.container" -}}
{{- $failure := .root.Values.failure -}}
{{- $script := .script | default "true" -}}
name: {{ .name | default "main" }}
image: {{ .image | default .root.Values.image | quote }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- if .fail }}
{{- $script = printf "%s; printf '%%s\\n' \"$FAILURE\" >&2; exit %d" $script (int $failure.exitCode) }}
env:
  - {name: FAILURE, value: {{ $failure.message | replace "$" "$$" | quote }}}
{{- end }}
command: [sh, -c, {{ $script | quote }}]
{{- end }}

{{/* The spec of a Pod that ends. Takes what awkward.container does, and optionally a claim to mount at /data. */}}
{{- define "awkward.taskPod" -}}
{{ include "awkward.podSettings" .root }}
restartPolicy: Never
containers:
  - {{ include "awkward.container" . | indent 4 | trim }}
{{- with .claim }}
    volumeMounts:
      - {name: data, mountPath: /data}
volumes:
  - name: data
    persistentVolumeClaim: {claimName: {{ . | quote }}}
{{- end }}
{{- end }}

{{/*
A workload's selector and Pod template. Takes a dict of root, component and workload, which holds the workload's values.
/data is the claim named by claim, the StatefulSet's own with claimTemplate, or else an emptyDir.
*/}}
{{- define "awkward.workload" -}}
{{- $root := .root }}
{{- $values := $root.Values }}
{{- $claims := dict "shared" $values.claims.shared "kept" $values.claims.kept "hook" $values.hooks.claim }}
{{- $passwords := pick $values.passwords "lookup" "random" "hook" }}
{{- $image := ternary "registry.test/missing:1" $values.image .workload.badImage }}
{{- $script := ternary "echo starting" ($root.Files.Get "files/serve.sh") .workload.crash }}
{{- $probe := ternary "echo never ready; exit 1" ($root.Files.Get "files/ready.sh") (or .workload.unready .workload.crash) -}}
selector:
  matchLabels: {{ include "awkward.selector" (list $root .component) }}
template:
  metadata:
    labels: {{ include "awkward.selector" (list $root .component) }}
    annotations: {rollout: {{ $values.rollout | quote }}}
  spec:
    {{- include "awkward.podSettings" $root | nindent 4 }}
    {{- with .affinity }}
    affinity:
      {{- . | nindent 6 }}
    {{- end }}
    {{- if .workload.crashInit }}
    initContainers:
      - {{ include "awkward.container" (dict "root" $root "name" "init" "fail" true) | indent 8 | trim }}
    {{- end }}
    containers:
      - {{ include "awkward.container" (dict "root" $root "image" $image "script" $script "fail" .workload.crash) | indent 8 | trim }}
        readinessProbe:
          exec: {command: [sh, -c, {{ $probe | quote }}]}
          periodSeconds: 1
          timeoutSeconds: 10
          failureThreshold: 1
        volumeMounts:
          - {name: tmp, mountPath: /tmp}
          - {name: data, mountPath: /data}
          {{- range $name, $on := $claims }}{{ if $on }}
          - {name: {{ $name }}, mountPath: /{{ $name }}}
          {{- end }}{{ end }}
          {{- range $name, $on := $passwords }}{{ if $on }}
          - {name: password-{{ $name }}, mountPath: /secrets/{{ $name }}}
          {{- end }}{{ end }}
    volumes:
      - {name: tmp, emptyDir: {}}
      {{- if .claim }}
      - name: data
        persistentVolumeClaim: {claimName: {{ .claim | quote }}}
      {{- else if not .claimTemplate }}
      - {name: data, emptyDir: {}}
      {{- end }}
      {{- range $name, $on := $claims }}{{ if $on }}
      - name: {{ $name }}
        persistentVolumeClaim: {claimName: {{ $root.Release.Name }}-{{ $name }}}
      {{- end }}{{ end }}
      {{- range $name, $on := $passwords }}{{ if $on }}
      - name: password-{{ $name }}
        secret: {secretName: {{ $root.Release.Name }}-{{ $name }}}
      {{- end }}{{ end }}
{{- end }}

{{/* The Deployment's affinity; empty without any. */}}
{{- define "awkward.affinity" -}}
{{- if .Values.affinity.nearDatabase }}
podAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels: {{ include "awkward.selector" (list . "db") }}
{{- end }}
{{- if .Values.affinity.spread }}
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels: {{ include "awkward.selector" (list . "web") }}
{{- end }}
{{- if .Values.affinity.unschedulable }}
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: awkward.test/no-such-label, operator: Exists}
{{- end }}
{{- end }}
