{{/* What the pods share. Takes (list ROOT COMPONENT VALUES). */}}
{{- define "fleetgate.pod" -}}
{{- $values := last . -}}
enableServiceLinks: false
securityContext:
  {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
  {{- mergeOverwrite $restricted ($values.podSecurityContext | default dict) | toYaml | nindent 2 }}
{{- with (first .).Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
topologySpreadConstraints:
{{- if $values.topologySpreadConstraints }}
  {{- toYaml $values.topologySpreadConstraints | nindent 2 }}
{{- else }}
  {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
  - topologyKey: {{ $key }}
    maxSkew: 1
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- include "fleetgate.selector" $ | nindent 8 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes the capabilities to keep. */}}
{{- define "fleetgate.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    {{- with . }}
    add: {{ toJson . }}
    {{- end }}
{{- end }}

{{/* Takes (list ROOT COMPONENT NAME). */}}
{{- define "fleetgate.disruptionBudget" -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "fleetgate.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "fleetgate.selector" . | nindent 6 }}
{{- end }}

{{/* A NetworkPolicy peer. */}}
{{- define "fleetgate.fromController" -}}
- podSelector:
    matchLabels:
      {{- include "fleetgate.selector" (list . "controller") | nindent 6 }}
{{- end }}
