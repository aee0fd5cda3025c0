{{/* The rights in each watched namespace. A Secret is fetched as a list of one, so it needs no `get`. */}}
{{- define "fleetgate.namespacedRules" -}}
- apiGroups: [""]
  resources: [services, secrets, configmaps]
  verbs: [list, watch]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [get, list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingresses/status]
  verbs: [patch]
- apiGroups: [gateway.networking.k8s.io]
  resources: [referencegrants]
  verbs: [list, watch]
- apiGroups: [configuration.konghq.com]
  resources: [ingressclassparameterses, kongingresses]
  verbs: [list, watch]
{{ include "fleetgate.statusRules" (list "gateway.networking.k8s.io" "gateways" "listenersets" "backendtlspolicies" "httproutes" "grpcroutes" "tlsroutes" "tcproutes" "udproutes") }}
{{ include "fleetgate.statusRules" (list "configuration.konghq.com" "kongplugins" "kongconsumers" "kongupstreampolicies" "tcpingresses" "udpingresses" "kongconsumergroups" "kongcustomentities") }}
{{- end }}

{{- define "fleetgate.clusterRules" -}}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list, watch]
- apiGroups: [networking.k8s.io]
  resources: [ingressclasses]
  verbs: [list, watch]
- apiGroups: [configuration.konghq.com]
  resources: [konglicenses]
  verbs: [list, watch]
{{ include "fleetgate.statusRules" (list "gateway.networking.k8s.io" "gatewayclasses") }}
{{ include "fleetgate.statusRules" (list "configuration.konghq.com" "kongclusterplugins" "kongvaults") }}
{{- end }}

{{/* For custom kinds that get a status. Takes (list GROUP RESOURCE...). */}}
{{- define "fleetgate.statusRules" -}}
- apiGroups: [{{ first . }}]
  resources: [{{ join ", " (rest .) }}]
  verbs: [get, list, watch]
- apiGroups: [{{ first . }}]
  resources: [{{ join "/status, " (rest .) }}/status]
  verbs: [update]
{{- end }}

{{/* A role and its binding. Takes (list ROOT NAME NAMESPACE RULES); with no namespace it is cluster-wide. */}}
{{- define "fleetgate.grant" -}}
{{- $root := first . -}}
{{- $namespace := index . 2 -}}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" -}}
{{- $metadata := dict "name" (index . 1) "labels" (include "fleetgate.labels" (list $root "controller") | fromYaml) -}}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- last . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ index . 1 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "fleetgate.name" $root }}, namespace: {{ quote $root.Release.Namespace }}}
{{- end }}

{{/* For the election, and for what Fleetgate keeps in ConfigMaps. */}}
{{- define "fleetgate.ownRules" -}}
{{- $name := include "fleetgate.name" . -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}]
  verbs: [get, list, watch, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}-peer]
  verbs: [get, patch]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get, list, watch, create, update, delete]
{{- end }}

{{/* For an adopted fleet's namespace, where that is not watched. */}}
{{- define "fleetgate.discoveryRules" -}}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- end }}
