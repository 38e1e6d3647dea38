{{- $receiver := list . "receiver" -}}
{{- $own := .Values.receiver -}}
{{- $postgres := .Values.postgres -}}
{{- $replicas := include "xfer.replicas" $receiver | int -}}
{{- if and (gt $replicas 1) (not $postgres.existingSecret) -}}
{{- fail (printf "receiver.replicas is %d, but SQLite is one file that only one receiver can open. Set postgres.existingSecret to run more." $replicas) -}}
{{- end -}}
apiVersion: apps/v1
{{- /* Only a StatefulSet promises that the old pod has left the volume before the next starts. */}}
kind: {{ if $postgres.existingSecret }}Deployment{{ else }}StatefulSet{{ end }}
metadata:
  {{- include "xfer.metadata" $receiver | nindent 2 }}
spec:
  replicas: {{ $replicas }}
  {{- if $postgres.existingSecret }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  {{- else }}
  serviceName: {{ include "xfer.fullname" . }}-receiver
  {{- /* Under the default policy, an upgrade cannot replace a pod that never became ready. */}}
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels:
      {{- include "xfer.selector" $receiver | nindent 6 }}
  template:
    metadata:
      {{- include "xfer.podMetadata" $receiver | nindent 6 }}
    spec:
      {{- include "xfer.podSpec" $receiver | nindent 6 }}
      containers:
        - name: receiver
          command: [receiver-svc]
          {{- if not $postgres.existingSecret }}
          workingDir: /data
          {{- end }}
          args:
            {{- include "xfer.commonArgs" $receiver | nindent 12 }}
            - --tokens=/etc/xfer/auth/tokens
            {{- with $own.envelopeNote }}
            {{- /* Kubernetes would expand $(XFER_STORE) in an argument, password and all. */}}
            - {{ printf "--envelope-note=%s" . | replace "$" "$$" | toJson }}
            {{- end }}
            {{- range $key := list "retention" "maxStoreBytes" "maxTokenBytes" "maxTokenMailboxes" "maxMailboxHandoffs" "maxMailboxBytes" "maxReplyDepth" }}
            {{- $value := index $own $key }}
            {{- if not (kindIs "invalid" $value) }}
            {{- /* Helm would print a million as 1e+06. */}}
            - "--{{ kebabcase $key }}={{ kindIs "string" $value | ternary $value (int64 $value) }}"
            {{- end }}
            {{- end }}
            {{- range $own.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- if $postgres.existingSecret }}
            - name: XFER_STORE
              valueFrom:
                secretKeyRef:
                  name: {{ $postgres.existingSecret }}
                  key: {{ $postgres.urlKey }}
            {{- if $postgres.caSecret }}
            - {name: PGSSLROOTCERT, value: /etc/xfer/postgres/ca.crt}
            {{- end }}
            {{- if $postgres.clientCertSecret }}
            - {name: PGSSLCERT, value: /etc/xfer/postgres-client/tls.crt}
            - {name: PGSSLKEY, value: /etc/xfer/postgres-client/tls.key}
            {{- end }}
            {{- else }}
            {{- /* A variable, so that a backup by `kubectl exec` finds the store too. */}}
            - {name: XFER_STORE, value: "sqlite:/data/xfer.db"}
            {{- /* The only writable folder, should SQLite spill a sort or a journal. */}}
            - {name: SQLITE_TMPDIR, value: /data}
            {{- end }}
            {{- with $own.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- include "xfer.container" $receiver | nindent 10 }}
          volumeMounts:
            - {name: auth, mountPath: /etc/xfer/auth, readOnly: true}
            {{- if .Values.tls.enabled }}
            - {name: tls, mountPath: /etc/xfer/tls, readOnly: true}
            {{- end }}
            {{- if not $postgres.existingSecret }}
            - {name: data, mountPath: /data}
            {{- else }}
            {{- if $postgres.caSecret }}
            - {name: postgres-ca, mountPath: /etc/xfer/postgres, readOnly: true}
            {{- end }}
            {{- if $postgres.clientCertSecret }}
            - {name: postgres-client, mountPath: /etc/xfer/postgres-client, readOnly: true}
            {{- end }}
            {{- end }}
      volumes:
        - name: auth
          secret:
            secretName: {{ include "xfer.authSecret" . }}
            defaultMode: 0440
            {{- /* The hashes only: the owner token stays out of the pod. */}}
            items:
              - {key: tokens, path: tokens}
        {{- if .Values.tls.enabled }}
        - name: tls
          secret:
            secretName: {{ include "xfer.tlsSecret" . }}
            defaultMode: 0440
        {{- end }}
        {{- if not $postgres.existingSecret }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (printf "%s-data" (include "xfer.fullname" .)) }}
        {{- else }}
        {{- if $postgres.caSecret }}
        - name: postgres-ca
          secret:
            secretName: {{ $postgres.caSecret }}
            items:
              - {key: {{ $postgres.caKey }}, path: ca.crt}
        {{- end }}
        {{- if $postgres.clientCertSecret }}
        - name: postgres-client
          secret:
            secretName: {{ $postgres.clientCertSecret }}
            defaultMode: 0440
        {{- end }}
        {{- end }}
