{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "tailwater.fullname" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.dashboard.labels (include "tailwater.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  tailwater.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
