{{- $name := include "fleetgate.name" . }}
{{- $self := list . "controller" $name }}
{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- merge (dict "labels" .labels | deepCopy) (include "fleetgate.metadata" $self | fromYaml) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fleetgate.selector" $self | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .interval }}
      {{- if eq $.Values.metrics.accessFilter "rbac" }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
{{- $ours := printf "job=%q,namespace=%q" $name $.Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- merge (dict "labels" .labels | deepCopy) (include "fleetgate.metadata" $self | fromYaml) | toYaml | nindent 2 }}
spec:
  {{- $.Files.Get "alerts.yaml" | replace `job="fleetgate"` $ours | replace "docs/guides/operate.md" .runbookUrl | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- end }}

{{- with .Values.metrics.dashboards }}
{{- if .enabled }}
{{- $metadata := include "fleetgate.metadata" (list $ "controller" (printf "%s-dashboards" $name)) | fromYaml }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (pick . "labels" "annotations" | deepCopy) $metadata | toYaml | nindent 2 }}
data:
  {{- ($.Files.Glob "dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
