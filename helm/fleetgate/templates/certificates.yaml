{{- $name := include "fleetgate.name" . }}
{{- $wanted := dict }}
{{- if include "fleetgate.deploysKong" . }}
{{- $_ := set $wanted "proxy" (dict "usage" "server auth" "host" (include "fleetgate.kongServerName" .)) }}
{{- $_ := set $wanted "client" (dict "usage" "client auth") }}
{{- end }}
{{- if .Values.admissionWebhook.enabled }}
{{- $_ := set $wanted "webhook" (dict "usage" "server auth" "host" (printf "%s.%s.svc" $name .Release.Namespace)) }}
{{- end }}

{{- if not .Values.certificates.certManager }}
{{- include "fleetgate.makeCertificates" . }}
{{- range $holder, $_ := $wanted }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "fleetgate.metadata" (list $ "controller" (printf "%s-%s-tls" $name $holder)) | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- get $.certificates $holder | toYaml | nindent 2 }}
{{- end }}

{{- else if $wanted }}
{{- $duration := printf "%dh" (mul 24 .Values.certificates.validityDays) }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fleetgate.metadata" (list . "controller" (printf "%s-root" $name)) | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fleetgate.metadata" (list . "controller" (printf "%s-ca" $name)) | nindent 2 }}
spec:
  isCA: true
  commonName: Fleetgate
  secretName: {{ $name }}-ca
  duration: {{ $duration }}
  # With the same key, the CA's old and new certificates both vouch for what either signed.
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ $name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "fleetgate.metadata" (list . "controller" $name) | nindent 2 }}
spec:
  ca: {secretName: {{ $name }}-ca}
{{- range $holder, $certificate := $wanted }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "fleetgate.metadata" (list $ "controller" (printf "%s-%s" $name $holder)) | nindent 2 }}
spec:
  commonName: {{ $holder }}
  {{- with $certificate.host }}
  dnsNames: [{{ . }}]
  {{- end }}
  usages: [digital signature, {{ $certificate.usage }}]
  secretName: {{ $name }}-{{ $holder }}-tls
  duration: {{ $duration }}
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ $name }}}
{{- end }}
{{- end }}
