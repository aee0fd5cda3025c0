{{/* Fleetgate's flags. */}}
{{- define "fleetgate.args" -}}
{{- $name := include "fleetgate.name" . -}}
- --election-id={{ $name }}
- --ingress-class={{ .Values.ingressClass.name }}
- --gateway-api-controller-name={{ .Values.gatewayClass.controllerName }}
{{- with .Values.matching }}
- --matching={{ . }}
{{- end }}
{{- with .Values.holdDeletions }}
- --hold-deletions={{ . }}
{{- end }}
- --log-level={{ .Values.logLevel }}
- --log-format={{ .Values.logFormat }}
- --metrics-access-filter={{ .Values.metrics.accessFilter }}
{{- if eq .Values.proxy.type "none" }}
{{- with .Values.existingFleet }}
- --{{ .type }}-admin-svc={{ required "proxy.type none needs existingFleet.adminService" .adminService }}
{{- with .publishService }}
- --publish-service={{ . }}
{{- end }}
{{- if .tls.caSecret }}
- --kong-admin-ca-cert-file=/etc/fleetgate/kong-ca/ca.crt
{{- end }}
{{- if .tls.clientSecret }}
- --kong-admin-tls-client-cert-file=/etc/fleetgate/kong-client/tls.crt
- --kong-admin-tls-client-key-file=/etc/fleetgate/kong-client/tls.key
{{- end }}
{{- with .tls.serverName }}
- --kong-admin-tls-server-name={{ . }}
{{- end }}
{{- if .tls.skipVerify }}
- --kong-admin-tls-skip-verify
{{- end }}
{{- end }}
{{- else }}
- --{{ .Values.proxy.type }}-admin-svc={{ .Release.Namespace }}/{{ $name }}-proxy-admin
- --publish-service={{ .Release.Namespace }}/{{ $name }}-proxy
{{- end }}
{{- if include "fleetgate.deploysKong" . }}
- --kong-admin-tls-server-name={{ include "fleetgate.kongServerName" . }}
- --kong-admin-ca-cert-file=/etc/fleetgate/kong-client/ca.crt
- --kong-admin-tls-client-cert-file=/etc/fleetgate/kong-client/tls.crt
- --kong-admin-tls-client-key-file=/etc/fleetgate/kong-client/tls.key
{{- end }}
{{- if .Values.fleets }}
- --gateway-fleet-namespaces={{ .Release.Namespace }}
{{- end }}
{{- with include "fleetgate.watched" . | fromJsonArray }}
- --watch-namespace={{ join "," . }}
{{- end }}
{{- if .Values.rbac.clusterRole }}
- --enable-controller-gwapi-listenerset
{{- else }}
{{- range list "gwapi-gateway" "ingress-class-networkingv1" "kongclusterplugin" "kong-vault" "kong-license" }}
- --enable-controller-{{ . }}=false
{{- end }}
{{- end }}
{{- if .Values.admissionWebhook.enabled }}
- --admission-webhook-listen=:8080
- --admission-webhook-cert-file=/etc/fleetgate/webhook/tls.crt
- --admission-webhook-key-file=/etc/fleetgate/webhook/tls.key
{{- end }}
{{- if include "fleetgate.takesCommands" . }}
- --admin-relay-bind-address=:10253
{{- end }}
{{- if .Values.adminApi.tlsSecret }}
- --admin-bind-address=:10257
- --admin-tls-cert-file=/etc/fleetgate/admin-api/tls.crt
- --admin-tls-key-file=/etc/fleetgate/admin-api/tls.key
{{- end }}
{{- if eq .Values.redis.mode "bundled" }}
- --redis-url=redis://{{ $name }}-redis.{{ .Release.Namespace }}.svc:6379
{{- else if eq .Values.redis.mode "external" }}
- {{ required "redis.mode external needs redis.external.url" .Values.redis.external.url | printf "--redis-url=%s" | quote }}
{{- end }}
{{- $secrets := include "fleetgate.secrets" . | fromYaml }}
{{- if get $secrets "redis" }}
- --redis-password-file=/etc/fleetgate/redis/password
{{- end }}
{{- if get $secrets "redis-ca" }}
- --redis-ca-cert-file=/etc/fleetgate/redis-ca/ca.crt
{{- end }}
{{- range .Values.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}

{{/* The Secret to mount at each folder under /etc/fleetgate. An empty name stands for none. */}}
{{- define "fleetgate.secrets" -}}
{{- $name := include "fleetgate.name" . -}}
admin-api: {{ quote .Values.adminApi.tlsSecret }}
{{- if include "fleetgate.deploysKong" . }}
kong-client: {{ $name }}-client-tls
{{- else if eq .Values.proxy.type "none" }}
kong-client: {{ quote .Values.existingFleet.tls.clientSecret }}
kong-ca: {{ quote .Values.existingFleet.tls.caSecret }}
{{- end }}
{{- if .Values.admissionWebhook.enabled }}
webhook: {{ $name }}-webhook-tls
{{- end }}
{{- if eq .Values.redis.mode "bundled" }}
redis: {{ .Values.redis.passwordSecret | default (printf "%s-redis" $name) | quote }}
{{- else if eq .Values.redis.mode "external" }}
redis: {{ quote .Values.redis.passwordSecret }}
redis-ca: {{ quote .Values.redis.external.caSecret }}
{{- end }}
{{- end }}
