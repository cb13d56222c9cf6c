apiVersion: v1
kind: Service
metadata:
  name: {{ include "tailwater.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailwater.labels" . | nindent 4 }}
  annotations:
    {{- toYaml .Values.service.annotations | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "tailwater.selectorLabels" . | nindent 4 }}
    app.kubernetes.io/component: worker
  ports:
    {{- range $name, $port := .Values.ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}, appProtocol: tcp}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "tailwater.fullname" . }}-nodes
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "tailwater.labels" . | nindent 4 }}
    app.kubernetes.io/component: nodes
spec:
  clusterIP: None
  # The nodes must find each other before any of them can be ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "tailwater.selectorLabels" . | nindent 4 }}
  ports:
    {{- range $name, $port := .Values.ports }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}, appProtocol: tcp}
    {{- end }}
