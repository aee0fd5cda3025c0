{{/* Short enough that every suffix fits in a Service's name. */}}
{{- define "fleetgate.name" -}}
{{- $release := contains "fleetgate" .Release.Name | ternary .Release.Name (printf "%s-fleetgate" .Release.Name) -}}
{{- .Values.fullnameOverride | default $release | replace "." "-" | trunc 36 | trimSuffix "-" -}}
{{- end }}

{{/* For cluster-scoped objects, which releases of one name in two namespaces must not share. */}}
{{- define "fleetgate.clusterName" -}}
{{ include "fleetgate.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "fleetgate.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{/* These three take (list ROOT COMPONENT), and the last also a name. */}}
{{- define "fleetgate.selector" -}}
app.kubernetes.io/name: fleetgate
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end }}

{{- define "fleetgate.labels" -}}
{{- $root := first . -}}
{{ include "fleetgate.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
{{- end }}

{{/* Ends with the labels, so that more can follow. */}}
{{- define "fleetgate.metadata" -}}
name: {{ index . 2 }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "fleetgate.labels" . | nindent 2 }}
{{- end }}

{{/* Every fleet that the chart deploys, as JSON: its values, with `component` and `gateway` added. */}}
{{- define "fleetgate.fleets" -}}
{{- $fleets := list -}}
{{- if ne .Values.proxy.type "none" -}}
  {{- $fleets = append $fleets (mergeOverwrite (deepCopy .Values.proxy) (dict "component" "proxy")) -}}
{{- end -}}
{{- range $gateway, $own := .Values.fleets -}}
  {{- $identity := dict "component" (printf "fleet-%s" $gateway) "gateway" $gateway -}}
  {{- $fleet := mergeOverwrite (deepCopy $.Values.proxy) (deepCopy $own) $identity -}}
  {{- if eq $fleet.type "none" -}}
    {{- fail (printf "fleets.%s.type must be kong or caddy" $gateway) -}}
  {{- end -}}
  {{- if and (eq $fleet.type "kong") (eq $.Values.proxy.type "none") (eq $.Values.existingFleet.type "kong") -}}
    {{- fail (printf "fleets.%s cannot be Kong beside an adopted Kong fleet: Fleetgate has one set of credentials for Kong" $gateway) -}}
  {{- end -}}
  {{- $fleets = append $fleets $fleet -}}
{{- end -}}
{{- toJson $fleets -}}
{{- end }}

{{/* Checking a caller takes cluster-wide rights. Values reused from an earlier chart have no `commands`. */}}
{{- define "fleetgate.takesCommands" -}}
{{- if and .Values.rbac.clusterRole (.Values.commands).enabled }}true{{ end -}}
{{- end }}

{{/* Helm knows kinds only from a cluster. Rendered without one, the policy must not silently go missing. */}}
{{- define "fleetgate.lacksAdmissionPolicies" -}}
{{- $served := .Capabilities.APIVersions }}
{{- if $served.Has "apps/v1/Deployment" }}
{{- range list "ValidatingAdmissionPolicy" "ValidatingAdmissionPolicyBinding" }}
{{- if not ($served.Has (printf "admissionregistration.k8s.io/v1/%s" .)) }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{- define "fleetgate.deploysKong" -}}
{{- range include "fleetgate.fleets" . | fromJsonArray }}{{ if eq .type "kong" }}true{{ end }}{{ end -}}
{{- end }}

{{/* The one name in the admin certificate of every Kong that the chart deploys. */}}
{{- define "fleetgate.kongServerName" -}}
pod.{{ include "fleetgate.name" . }}-proxy-admin.{{ .Release.Namespace }}.svc
{{- end }}

{{/* The watched namespaces as JSON, or [] for all. Fleetgate always watches the publish Service's. */}}
{{- define "fleetgate.watched" -}}
{{- $watched := .Values.watchNamespaces -}}
{{- if $watched -}}
  {{- $watched = append $watched .Release.Namespace -}}
  {{- if and (eq .Values.proxy.type "none") .Values.existingFleet.publishService -}}
    {{- $watched = append $watched (dir .Values.existingFleet.publishService) -}}
  {{- end -}}
{{- end -}}
{{- $watched | uniq | sortAlpha | toJson -}}
{{- end }}
