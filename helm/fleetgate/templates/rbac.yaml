{{- $name := include "fleetgate.name" . }}
{{- $clusterName := include "fleetgate.clusterName" . }}
{{- $watched := include "fleetgate.watched" . | fromJsonArray }}
{{- if and (not .Values.rbac.clusterRole) (or (not $watched) .Values.fleets) }}
{{- fail "rbac.clusterRole false needs watchNamespaces, and allows no fleets" }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetgate.metadata" (list . "controller" $name) | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{ include "fleetgate.grant" (list . $name .Release.Namespace (include "fleetgate.ownRules" .)) }}
{{- if .Values.rbac.clusterRole }}
{{ include "fleetgate.grant" (list . $clusterName "" (include "fleetgate.clusterRules" .)) }}
{{- end }}
{{- range $watched | default (list "") }}
{{ include "fleetgate.grant" (list $ (printf "%s-watch" $clusterName) . (include "fleetgate.namespacedRules" $)) }}
{{- end }}
{{- $adopted := dir .Values.existingFleet.adminService }}
{{- if and $watched (eq .Values.proxy.type "none") (not (has $adopted $watched)) }}
{{ include "fleetgate.grant" (list . (printf "%s-discover" $clusterName) $adopted (include "fleetgate.discoveryRules" .)) }}
{{- end }}
{{- if or (include "fleetgate.takesCommands" .) .Values.adminApi.tlsSecret (eq .Values.metrics.accessFilter "rbac") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName }}-reviews
  labels:
    {{- include "fleetgate.labels" (list . "controller") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }}}
{{- end }}
