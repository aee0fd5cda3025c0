{{- $labels := include "fleetgate.labels" (list . "controller") }}
{{- if and .Values.ingressClass.create .Values.rbac.clusterRole }}
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata:
  name: {{ quote .Values.ingressClass.name }}
  labels:
    {{- $labels | nindent 4 }}
  {{- if .Values.ingressClass.default }}
  annotations: {ingressclass.kubernetes.io/is-default-class: "true"}
  {{- end }}
spec:
  controller: ingress-controllers.konghq.com/kong
{{- end }}
{{- $served := .Capabilities.APIVersions.Has "gateway.networking.k8s.io/v1/GatewayClass" }}
{{- if and .Values.gatewayClass.create .Values.rbac.clusterRole $served }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ quote .Values.gatewayClass.name }}
  labels:
    {{- $labels | nindent 4 }}
spec:
  controllerName: {{ quote .Values.gatewayClass.controllerName }}
{{- if .Values.fleets }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata:
  name: {{ .Values.gatewayClass.name }}-dedicated
  labels:
    {{- $labels | nindent 4 }}
  annotations: {fleetgate.io/fleet: per-gateway}
spec:
  controllerName: {{ quote .Values.gatewayClass.controllerName }}
{{- end }}
{{- end }}
