{{- $name := include "fleetgate.name" . }}
{{- $self := list . "controller" $name }}
{{- $secrets := include "fleetgate.secrets" . | fromYaml }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "fleetgate.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "fleetgate.labels" $self | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "fleetgate.pod" (list . "controller" .Values) | nindent 6 }}
      containers:
        - name: fleetgate
          image: {{ include "fleetgate.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "fleetgate.args" . | nindent 12 }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: health, containerPort: 10254}
            - {name: metrics, containerPort: 10255}
            - {name: peer, containerPort: 10258}
            {{- if include "fleetgate.takesCommands" . }}
            - {name: relay, containerPort: 10253}
            {{- end }}
            {{- if .Values.adminApi.tlsSecret }}
            - {name: grpc, containerPort: 10257}
            {{- end }}
            {{- if .Values.admissionWebhook.enabled }}
            - {name: webhook, containerPort: 8080}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if .Values.admissionWebhook.enabled }}
          lifecycle:
            # The API server goes on calling a pod for a moment after it is told to stop.
            preStop: {sleep: {seconds: 3}}
          {{- end }}
          resources: {{ toJson .Values.resources }}
          {{- include "fleetgate.containerSecurity" list | nindent 10 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $folder, $secret := $secrets }}
            {{- if $secret }}
            - {name: {{ $folder }}, mountPath: /etc/fleetgate/{{ $folder }}, readOnly: true}
            {{- end }}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- range $folder, $secret := $secrets }}
        {{- if $secret }}
        - {name: {{ $folder }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "fleetgate.selector" $self | nindent 4 }}
  ports:
    - {name: metrics, port: 10255, targetPort: metrics}
    {{- if .Values.adminApi.tlsSecret }}
    - {name: grpc, port: 10257, targetPort: grpc}
    {{- end }}
    {{- if .Values.admissionWebhook.enabled }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
---
{{ include "fleetgate.disruptionBudget" $self }}
{{- if .Values.networkPolicy.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "fleetgate.selector" $self | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 10258}]
      from:
        {{- include "fleetgate.fromController" . | nindent 8 }}
    - ports: [{port: 10255}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- if .Values.admissionWebhook.enabled }}
    - ports: [{port: 8080}]
      {{- with .Values.networkPolicy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- if include "fleetgate.takesCommands" . }}
    - ports: [{port: 10253}]
      {{- with .Values.networkPolicy.commandsFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- if .Values.adminApi.tlsSecret }}
    - ports: [{port: 10257}]
    {{- end }}
{{- end }}
