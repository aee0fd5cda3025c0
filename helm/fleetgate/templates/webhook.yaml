{{- if .Values.admissionWebhook.enabled }}
{{- $name := include "fleetgate.name" . }}
{{- $client := dict "service" (dict "name" $name "namespace" .Release.Namespace) }}
{{- if not .Values.certificates.certManager }}
{{- include "fleetgate.makeCertificates" . }}
{{- $_ := set $client "caBundle" (get .certificates.webhook "ca.crt") }}
{{- end }}
{{- $namespaces := .Values.admissionWebhook.namespaceSelector }}
{{- with include "fleetgate.watched" . | fromJsonArray }}
{{- $watched := dict "key" "kubernetes.io/metadata.name" "operator" "In" "values" . }}
{{- $namespaces = $namespaces | default (dict "matchExpressions" (list $watched)) }}
{{- end }}
{{- $common := dict "clientConfig" $client "sideEffects" "None" "admissionReviewVersions" (list "v1") }}
{{- $common = merge $common (pick .Values.admissionWebhook "failurePolicy" "timeoutSeconds") }}
{{- with $namespaces }}{{ $_ := set $common "namespaceSelector" . }}{{ end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "fleetgate.clusterName" . }}
  labels:
    {{- include "fleetgate.labels" (list . "controller") | nindent 4 }}
  {{- if .Values.certificates.certManager }}
  annotations: {cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}-webhook}
  {{- end }}
webhooks:
  - name: objects.validation.fleetgate.io
    {{- toYaml $common | nindent 4 }}
    rules:
      - apiGroups: [networking.k8s.io]
        apiVersions: [v1]
        resources: [ingresses]
        operations: [CREATE, UPDATE]
      - apiGroups: [gateway.networking.k8s.io]
        apiVersions: ["*"]
        resources: [gateways, httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, backendtlspolicies]
        operations: [CREATE, UPDATE]
      - apiGroups: [configuration.konghq.com]
        apiVersions: ["*"]
        resources: [kongplugins, kongclusterplugins, kongconsumers, kongupstreampolicies, kongvaults, tcpingresses, udpingresses]
        operations: [CREATE, UPDATE]
  {{- /* Only labelled Secrets and key pairs are sent, so that nobody else's wait for Fleetgate. */}}
  - name: certificates.validation.fleetgate.io
    {{- /* The webhook's own certificate must be replaceable while the webhook is down. */}}
    {{- merge (dict "failurePolicy" "Ignore") $common | toYaml | nindent 4 }}
    matchConditions:
      - {name: key-pairs, expression: "object.type == 'kubernetes.io/tls'"}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}
  {{- range $purpose, $label := dict "credentials" "konghq.com/credential" "secrets" "konghq.com/validate" }}
  - name: {{ $purpose }}.validation.fleetgate.io
    {{- toYaml $common | nindent 4 }}
    objectSelector:
      matchExpressions: [{key: {{ $label }}, operator: Exists}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE]}
  {{- end }}
{{- end }}
