{{- if and (include "tailwater.authSecret" .) (not .Values.auth.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tailwater.authSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailwater.labels" . | nindent 4 }}
data:
  token: {{ required "auth.token is missing" .Values.auth.token | b64enc | quote }}
  secret-key: {{ required "auth.secretKey is missing" .Values.auth.secretKey | b64enc | quote }}
  {{- with .Values.auth.readToken }}
  read-token: {{ b64enc . | quote }}
  {{- end }}
{{- end }}
{{- if and (include "tailwater.tlsSecret" .) (not .Values.tls.existingSecret) }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  name: {{ include "tailwater.tlsSecret" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailwater.labels" . | nindent 4 }}
data:
  tls.crt: {{ required "tls.certificate is missing" .Values.tls.certificate | b64enc | quote }}
  tls.key: {{ required "tls.key is missing" .Values.tls.key | b64enc | quote }}
  ca.crt: {{ required "tls.authority is missing" .Values.tls.authority | b64enc | quote }}
{{- end }}
