{{- if .Values.prometheusRule.enabled }}
{{- $thisRelease := printf `job="%s-nodes",namespace="%s"` (include "tailwater.fullname" .) .Release.Namespace }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "tailwater.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.prometheusRule.labels (include "tailwater.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | replace `job=~".*tailwater.*"` $thisRelease | fromYaml | toYaml | nindent 2 }}
{{- end }}
