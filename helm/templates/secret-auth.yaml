{{- if .Values.auth.tokens }}
{{- fail "auth.tokens is no longer used, since a rollback would bring revoked tokens back. The release keeps the tokens that it has: pass --set auth.tokens=null, and edit them with helm/with-tokens." }}
{{- end }}
{{- if not .Values.auth.existingSecret }}
{{- $kept := lookup "v1" "Secret" .Release.Namespace (include "xfer.authSecret" .) }}
{{- $owner := dig "data" "owner-token" "" $kept | b64dec }}
{{- /* Written only where it is missing, lacks the owner token, or is still part of a release. */}}
{{- if not (and $owner (dig "metadata" "annotations" "helm.sh/hook" "" $kept)) }}
{{- $tokens := dig "data" "tokens" "" $kept | b64dec }}
{{- if not $owner }}
{{- $owner = printf "xfer_%s" (randAlphaNum 43) }}
{{- $tokens = printf "owner sha256:%s *\n%s" (sha256sum $owner) (regexReplaceAll `(?m)^owner\s.*\n?` $tokens "") }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "xfer.metadata" (list . "auth") | nindent 2 }}
  annotations:
    {{- /* A hook is no part of a revision, so a rollback cannot bring a revoked token back. */}}
    helm.sh/hook: pre-install,pre-upgrade
    {{- /* Or the upgrade that takes it out of the release would delete it. */}}
    helm.sh/resource-policy: keep
type: Opaque
data:
  owner-token: {{ b64enc $owner }}
  tokens: {{ b64enc $tokens }}
{{- end }}
{{- end }}
