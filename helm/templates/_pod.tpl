{{/* What the pods of both services share. Each takes (list $ COMPONENT) unless it says otherwise. */}}

{{- define "xfer.podMetadata" -}}
{{- $own := get (first .).Values (last .) -}}
labels:
  {{- include "xfer.selector" . | nindent 2 }}
  {{- with $own.podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with $own.podAnnotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes $. The test pod uses it too. */}}
{{- define "xfer.podBase" -}}
serviceAccountName: {{ include "xfer.fullname" . }}
automountServiceAccountToken: false
{{- /* Service links would set XFER_* variables, which the programs read as flags. */}}
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.imagePullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes $. The test pod uses it too. */}}
{{- define "xfer.containerBase" -}}
image: {{ include "xfer.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{- define "xfer.podSpec" -}}
{{- $root := first . -}}
{{- $own := get $root.Values (last .) -}}
{{ include "xfer.podBase" $root }}
terminationGracePeriodSeconds: {{ add $root.Values.shutdown.delaySeconds $root.Values.shutdown.drainSeconds 5 }}
{{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
{{- if get $own $key }}
{{ pick $own $key | toYaml }}
{{- end }}
{{- end }}
{{- if not $own.topologySpreadConstraints }}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "xfer.selector" . | nindent 8 }}
{{- end }}
{{- end }}

{{- define "xfer.grpcPort" }}{{ get (dict "sender" 7421 "receiver" 7422) (last .) }}{{ end }}
{{- define "xfer.opsPort" }}{{ get (dict "sender" 7431 "receiver" 7432) (last .) }}{{ end }}

{{- define "xfer.commonArgs" -}}
{{- $values := (first .).Values -}}
- --listen={{ $values.listenHost }}:{{ include "xfer.grpcPort" . }}
- --ops-listen={{ $values.listenHost }}:{{ include "xfer.opsPort" . }}
- --log-format={{ $values.logFormat }}
- --drain-timeout={{ $values.shutdown.drainSeconds }}s
{{- $own := get $values (last .) }}
{{- /* A limit in extraArgs or extraEnv wins, since the flag may be given only once. */}}
{{- if and $own.maxConnections (not (regexMatch "--max-connections|XFER_MAX_CONNECTIONS" (toJson (list $own.extraArgs $own.extraEnv)))) }}
- --max-connections={{ int64 $own.maxConnections }}
{{- end }}
{{- if $values.tls.enabled }}
- --tls-cert=/etc/xfer/tls/tls.crt
- --tls-key=/etc/xfer/tls/tls.key
{{- else }}
- --plaintext
{{- end }}
{{- end }}

{{- define "xfer.container" -}}
{{- $root := first . -}}
{{ include "xfer.containerBase" $root }}
ports:
  - name: grpc
    containerPort: {{ include "xfer.grpcPort" . }}
  - name: ops
    containerPort: {{ include "xfer.opsPort" . }}
{{- /* Five minutes, for a store that has to recover or migrate. */}}
startupProbe:
  httpGet: {path: /healthz, port: ops}
  periodSeconds: 1
  failureThreshold: 300
{{- /* A restart cannot mend a database, so only readiness asks about the store. */}}
livenessProbe:
  httpGet: {path: /healthz, port: ops}
  periodSeconds: 10
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: ops}
  periodSeconds: 5
  timeoutSeconds: 3
{{- /* SQLite's receiver has no peer to take its traffic, so a pause would only lengthen the gap. */}}
{{- $replicated := or (eq (last .) "sender") $root.Values.postgres.existingSecret }}
{{- $delay := $root.Values.shutdown.delaySeconds }}
{{- if and $replicated $delay (semverCompare ">=1.30.0-0" $root.Capabilities.KubeVersion.Version) }}
lifecycle:
  preStop:
    sleep: {seconds: {{ $delay }}}
{{- end }}
resources:
  {{- toYaml (get $root.Values (last .)).resources | nindent 2 }}
{{- end }}
