{{- $values := .Values.apiserver }}
{{- $storage := .Values.storage }}
{{- /* An upgrade with --reuse-values lacks these values. */}}
{{- $snapshots := $storage.snapshots | default dict }}
{{- $snapshotsClaim := ternary (dig "existingClaim" "" $snapshots) "" (empty $storage.etcd.endpoints) }}
{{- $secrets := dict "etcd" $storage.etcd.clientSecret "encryption" $storage.encryptionSecret "approval" $values.approvalClaimSecret -}}
{{- $_ := set $secrets "tls" (ternary "vworkspace-apiserver-cert" "" .Values.tls.certManager.enabled) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "vworkspace.metadata" (list . "apiserver") | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      {{- include "vworkspace.selector" "apiserver" | nindent 6 }}
  {{- if $storage.etcd.endpoints }}
  minReadySeconds: 5
  strategy:
    type: RollingUpdate
    {{- /* On the host's network, an extra Pod would need a spare node. */}}
    rollingUpdate:
      maxSurge: {{ ternary 0 1 $values.hostNetwork }}
      maxUnavailable: {{ ternary 1 0 $values.hostNetwork }}
  {{- else }}
  strategy:
    type: Recreate
  {{- end }}
  template:
    metadata:
      {{- include "vworkspace.podMetadata" (list . "apiserver") | nindent 6 }}
    spec:
      {{- include "vworkspace.pod" (list . "apiserver") | nindent 6 }}
      # The shutdown delay, and then the minute that a request may take.
      terminationGracePeriodSeconds: 90
      {{- if $values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      containers:
        - {{ include "vworkspace.container" (list . "apiserver") | indent 10 | trim }}
            - --secure-port={{ $values.port }}
            {{- if .Values.tls.certManager.enabled }}
            - --tls-cert-file=/etc/vworkspace/tls/tls.crt
            - --tls-private-key-file=/etc/vworkspace/tls/tls.key
            {{- else }}
            - --self-issued-tls-service={{ .Release.Namespace }}/vworkspace-apiserver
            - --self-issued-tls-lifetime={{ .Values.tls.lifetime }}
            {{- end }}
            {{- if $storage.etcd.endpoints }}
            - {{ printf "--etcd-servers=%s" (join "," $storage.etcd.endpoints) | quote }}
            - --etcd-cafile=/etc/vworkspace/etcd/ca.crt
            - --etcd-certfile=/etc/vworkspace/etcd/tls.crt
            - --etcd-keyfile=/etc/vworkspace/etcd/tls.key
            - --shutdown-delay-duration=20s
            {{- else }}
            - --data-dir=/var/lib/vworkspace
            {{- if dig "enabled" true $snapshots }}
            - --snapshot-interval={{ dig "interval" "6h" $snapshots }}
            - --snapshot-keep={{ dig "keep" 28 $snapshots }}
            {{- end }}
            {{- if $snapshotsClaim }}
            - --snapshot-dir=/var/lib/vworkspace-snapshots
            {{- end }}
            {{- end }}
            {{- if $storage.encryptionSecret }}
            - --encryption-provider-config=/etc/vworkspace/encryption/config.yaml
            - --encryption-provider-config-automatic-reload=true
            {{- end }}
            {{- if $values.approvalClaimSecret }}
            - --approval-claim-secret-file=/etc/vworkspace/approval/secret
            {{- end }}
            {{- range $values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $values.port }}}
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          # A restart mends no outage of etcd.
          livenessProbe:
            httpGet: {path: "/livez?exclude=etcd", port: https, scheme: HTTPS}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if not $storage.etcd.endpoints }}
            - {name: data, mountPath: /var/lib/vworkspace}
            {{- end }}
            {{- if $snapshotsClaim }}
            - {name: store-snapshots, mountPath: /var/lib/vworkspace-snapshots}
            {{- end }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $name }}, mountPath: /etc/vworkspace/{{ $name }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- with $values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- if not $storage.etcd.endpoints }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ $storage.volume.existingClaim | default "vworkspace-apiserver-data" | quote }}
        {{- end }}
        {{- with $snapshotsClaim }}
        - name: store-snapshots
          persistentVolumeClaim:
            claimName: {{ quote . }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- end }}
        {{- with $values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
