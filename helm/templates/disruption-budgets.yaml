{{- range $role := list "coordinator" "worker" }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "tailwater.fullname" $ }}-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tailwater.labels" $ | nindent 4 }}
spec:
  # Any two pods of a role may be the majority of some Raft group.
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "tailwater.selectorLabels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $role }}
{{- end }}
