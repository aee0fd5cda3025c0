{{- if eq .Values.redis.mode "bundled" }}
{{- $name := printf "%s-redis" (include "fleetgate.name" .) }}
{{- $self := list . "redis" $name }}
{{- $redis := .Values.redis.bundled }}
{{- if not .Values.redis.passwordSecret }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
data:
  password: {{ lookup "v1" "Secret" .Release.Namespace $name | dig "data" "password" (randAlphaNum 32 | b64enc) }}
{{- end }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels:
      {{- include "fleetgate.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "fleetgate.selector" $self | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "fleetgate.pod" (list . "redis" (merge (pick .Values "nodeSelector" "tolerations") $redis)) | nindent 6 }}
      containers:
        - name: redis
          image: "{{ $redis.image.repository }}:{{ $redis.image.tag }}"
          imagePullPolicy: {{ $redis.image.pullPolicy }}
          command: [redis-server]
          args: [--dir, /data, --appendonly, "yes", --requirepass, $(PASSWORD)]
          env:
            - name: PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ .Values.redis.passwordSecret | default $name | quote }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: redis}
          resources: {{ toJson $redis.resources }}
          {{- include "fleetgate.containerSecurity" list | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
  {{- if not $redis.storageSize }}
      volumes:
        - {name: data, emptyDir: {}}
  {{- else }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $redis.storageSize }}}}
        {{- with $redis.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "fleetgate.selector" $self | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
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
    - ports: [{port: 6379}]
      from:
        {{- include "fleetgate.fromController" . | nindent 8 }}
{{- end }}
{{- end }}
