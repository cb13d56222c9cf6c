{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "tailwater.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) .Values.serviceMonitor.labels (include "tailwater.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "tailwater.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: nodes
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with include "tailwater.authSecret" . }}
      {{- if not (or $.Values.auth.existingSecret $.Values.auth.readToken) }}
      {{- fail "Prometheus is given the read-only token. Set auth.readToken." }}
      {{- end }}
      authorization:
        credentials: {name: {{ quote . }}, key: read-token}
      {{- end }}
      {{- with include "tailwater.tlsSecret" . }}
      scheme: https
      tlsConfig:
        # Pods are scraped by address, and any name under the wildcard fits their certificate.
        serverName: metrics.{{ include "tailwater.nodeDomain" $ }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
{{- end }}
