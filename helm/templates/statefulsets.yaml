{{- $auth := include "tailwater.authSecret" . }}
{{- $tls := include "tailwater.tlsSecret" . }}
{{- $scheme := empty $tls | ternary "HTTP" "HTTPS" }}
{{- range $role := list "coordinator" "worker" }}
{{- $values := get $.Values $role }}
{{- $selector := set (include "tailwater.selectorLabels" $ | fromYaml) "app.kubernetes.io/component" $role }}
{{- $apart := dict "topologyKey" $.Values.antiAffinity.topologyKey "labelSelector" (dict "matchLabels" $selector) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "tailwater.fullname" $ }}-{{ $role }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "tailwater.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $role }}
spec:
  replicas: {{ $values.replicas }}
  serviceName: {{ include "tailwater.fullname" $ }}-nodes
  # No coordinator is ready until the others have started too.
  podManagementPolicy: Parallel
  # Lets a restarted node catch up before the next one stops.
  minReadySeconds: 15
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "tailwater.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $role }}
      annotations:
        # Restarts the pods when the chart's certificate changes.
        checksum/certificate: {{ print $.Values.tls.certificate $.Values.tls.authority | sha256sum | quote }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      imagePullSecrets: {{ toJson $.Values.image.pullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      affinity:
        podAntiAffinity:
          {{- if eq $.Values.antiAffinity.mode "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            {{- list $apart | toYaml | nindent 12 }}
          {{- else }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- list (dict "weight" 100 "podAffinityTerm" $apart) | toYaml | nindent 12 }}
          {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tailwater
          image: {{ printf "%s:%s" $.Values.image.repository ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - serve
            - --role={{ $role }}
            - --data-dir=/var/lib/tailwater/data
            - --listen=0.0.0.0:{{ $.Values.ports.grpc }}
            - --pg-listen=0.0.0.0:{{ $.Values.ports.postgres }}
            - --http-listen=0.0.0.0:{{ $.Values.ports.http }}
            - --advertise=$(POD_NAME).{{ include "tailwater.nodeDomain" $ }}:{{ $.Values.ports.grpc }}
            - --peers={{ include "tailwater.peers" $ }}
            - --replicas={{ $.Values.cluster.replicas }}
            - --shards={{ $.Values.cluster.shards }}
            - --replace-after={{ $.Values.replaceAfter }}
            - --memory={{ $values.memory }}
            - {{ print "--log=" $.Values.log | quote }}
            - --log-format={{ $.Values.logFormat }}
            - --metrics-tables={{ int $.Values.metricsTables }}
            - --http-host={{ include "tailwater.serviceNames" $ }}
            {{- if $tls }}
            - --tls-cert=/etc/tailwater/tls/tls.crt
            - --tls-key=/etc/tailwater/tls/tls.key
            {{- end }}
            {{- if $.Values.insecure }}
            - --insecure
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # With this and the next ones, `tailwater sql` works inside the pod with no flags.
            - name: TAILWATER_SERVER
              value: {{ empty $tls | ternary "http" "https" }}://$(POD_NAME).{{ include "tailwater.nodeDomain" $ }}:{{ $.Values.ports.grpc }}
            {{- if $tls }}
            - name: TAILWATER_TLS_CA
              value: /etc/tailwater/tls/ca.crt
            {{- end }}
            {{- if $auth }}
            - name: TAILWATER_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote $auth }}, key: token}
            - name: TAILWATER_READ_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote $auth }}, key: read-token, optional: true}
            - name: TAILWATER_SECRET_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote $auth }}, key: secret-key}
            {{- end }}
            {{- with $values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $name, $port := $.Values.ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            {{- toYaml $values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tailwater}
            {{- if $tls }}
            - {name: tls, mountPath: /etc/tailwater/tls, readOnly: true}
            {{- end }}
      {{- if $tls }}
      volumes:
        - name: tls
          secret: {secretName: {{ quote $tls }}, defaultMode: 0440}
      {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ $values.storage.size }}}
{{- end }}
