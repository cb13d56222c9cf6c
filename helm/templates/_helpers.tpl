{{/* Short enough that a StatefulSet's name, with its role and revision hash, fits in a label. */}}
{{- define "tailwater.fullname" -}}
{{- $name := contains "tailwater" .Release.Name | ternary .Release.Name (printf "%s-tailwater" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{- define "tailwater.selectorLabels" -}}
app.kubernetes.io/name: tailwater
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "tailwater.labels" -}}
{{ include "tailwater.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* Every pod's DNS name is its own name under this domain. */}}
{{- define "tailwater.nodeDomain" -}}
{{ include "tailwater.fullname" . }}-nodes.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{/* What the Service for clients goes by. A node without a token answers HTTP under no other name. */}}
{{- define "tailwater.serviceNames" -}}
{{- $name := include "tailwater.fullname" . -}}
{{- $full := printf "%s.%s" $name .Release.Namespace -}}
{{ $name }},{{ $full }},{{ $full }}.svc,{{ $full }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "tailwater.peers" -}}
{{- range $index := until (int .Values.coordinator.replicas) -}}
{{- if $index }},{{ end -}}
{{ include "tailwater.fullname" $ }}-coordinator-{{ $index }}.{{ include "tailwater.nodeDomain" $ }}:{{ $.Values.ports.grpc }}
{{- end -}}
{{- end -}}

{{/* The name of the Secret with the tokens and the key, or nothing. */}}
{{- define "tailwater.authSecret" -}}
{{- with .Values.auth -}}
{{- if .existingSecret -}}
{{ .existingSecret }}
{{- else if or .token .readToken .secretKey -}}
{{ include "tailwater.fullname" $ }}-auth
{{- else if not $.Values.insecure -}}
{{- fail "The nodes need a token and a secret key. Set auth.existingSecret, or auth.token and auth.secretKey, or insecure=true." -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The name of the Secret with the certificate, or nothing. */}}
{{- define "tailwater.tlsSecret" -}}
{{- with .Values.tls -}}
{{- if .existingSecret -}}
{{ .existingSecret }}
{{- else if or .certificate .key .authority -}}
{{ include "tailwater.fullname" $ }}-tls
{{- else if not $.Values.insecure -}}
{{- fail "The nodes need TLS. Set tls.existingSecret, or tls.certificate, tls.key and tls.authority, or insecure=true." -}}
{{- end -}}
{{- end -}}
{{- end -}}
