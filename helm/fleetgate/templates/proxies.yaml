{{- range $fleet := include "fleetgate.fleets" . | fromJsonArray }}
{{- $name := printf "%s-%s" (include "fleetgate.name" $) .component }}
{{- $self := list $ .component $name }}
{{- $isKong := eq .type "kong" }}
{{- $image := (get . .type).image }}
{{- $pluginFolder := include "fleetgate.kong.pluginFolder" . }}
{{- $admin := $isKong | ternary (dict "name" "admin-tls" "port" 8444) (dict "name" "admin" "port" 2019) }}
{{- $ports := list
  (dict "name" "http" "port" .service.httpPort "targetPort" 8000 "protocol" "TCP")
  (dict "name" "https" "port" .service.httpsPort "targetPort" 8443 "protocol" "TCP") }}
{{- range .streams }}
{{- $ports = append $ports (merge (dict "protocol" (replace "TLS" "TCP" .protocol)) .) }}
{{- end }}
{{- $annotations := deepCopy (.podAnnotations | default dict) }}
{{- if and $isKong (not $.Values.certificates.certManager) }}
{{- include "fleetgate.makeCertificates" $ }}
{{- /* Kong reads its certificate only when it starts. */}}
{{- $_ := set $annotations "checksum/certificate" (get $.certificates.proxy "tls.crt" | sha256sum) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
spec:
  {{- if not (kindIs "invalid" .replicas) }}
  replicas: {{ .replicas }}
  {{- end }}
  # Kong reports ready a moment before it routes by its first config.
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  selector:
    matchLabels:
      {{- include "fleetgate.selector" $self | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "fleetgate.labels" $self | fromYaml) .podLabels | toYaml | nindent 8 }}
      {{- with $annotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ add .drain.delaySeconds .drain.timeoutSeconds }}
      {{- include "fleetgate.pod" (list $ .component .) | nindent 6 }}
      {{- if $pluginFolder }}
      initContainers:
        # From the controller's image, so that the two are of one version.
        - name: plugin
          image: {{ include "fleetgate.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [fleetgate, kong-plugin, {{ $pluginFolder }}]
          {{- include "fleetgate.containerSecurity" list | nindent 10 }}
          resources: {{ toJson .resources }}
          volumeMounts:
            - {name: fleetgate-plugin, mountPath: {{ $pluginFolder }}}
      {{- end }}
      containers:
        - name: {{ .type }}
          image: "{{ $image.repository }}:{{ $image.tag }}"
          imagePullPolicy: {{ $image.pullPolicy }}
          {{- include (printf "fleetgate.%s.container" .type) . | nindent 10 }}
          ports:
            - {name: {{ $admin.name }}, containerPort: {{ $admin.port }}}
            {{- if $isKong }}
            - {name: status, containerPort: 8100}
            {{- end }}
            {{- range $ports }}
            - {name: {{ .name }}, containerPort: {{ .targetPort }}, protocol: {{ .protocol }}}
            {{- end }}
          {{- with .drain.delaySeconds }}
          lifecycle:
            # On the stop signal that follows, both proxies let requests in flight finish.
            preStop: {sleep: {seconds: {{ . }}}}
          {{- end }}
          resources: {{ toJson .resources }}
          volumeMounts:
            - {name: state, mountPath: /var/run/{{ .type }}}
            - {name: tmp, mountPath: /tmp}
            {{- if $isKong }}
            - {name: tls, mountPath: /etc/fleetgate/tls, readOnly: true}
            {{- end }}
            {{- with $pluginFolder }}
            - {name: fleetgate-plugin, mountPath: {{ . }}, readOnly: true}
            {{- end }}
            {{- range .extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - {name: state, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- if $isKong }}
        - {name: tls, secret: {secretName: {{ include "fleetgate.name" $ }}-proxy-tls}}
        {{- end }}
        {{- if $pluginFolder }}
        - {name: fleetgate-plugin, emptyDir: {}}
        {{- end }}
        {{- range .extraVolumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleetgate.metadata" $self | nindent 2 }}
    {{- with .gateway }}
    gateway.networking.k8s.io/gateway-name: {{ quote . }}
    {{- end }}
  {{- with .service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  {{- range $field, $value := pick .service "type" "externalTrafficPolicy" "loadBalancerClass" "loadBalancerSourceRanges" }}
  {{- if $value }}
  {{ $field }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  selector:
    {{- include "fleetgate.selector" $self | nindent 4 }}
  ports:
    {{- toYaml $ports | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleetgate.metadata" (list $ .component (printf "%s-admin" $name)) | nindent 2 }}
    {{- with .gateway }}
    gateway.networking.k8s.io/gateway-name: {{ quote . }}
    {{- end }}
spec:
  clusterIP: None
  selector:
    {{- include "fleetgate.selector" $self | nindent 4 }}
  ports:
    - {{ toJson $admin }}
---
{{ include "fleetgate.disruptionBudget" $self }}
{{- if $.Values.networkPolicy.enabled }}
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
    - ports:
        {{- range $ports }}
        - {port: {{ .targetPort }}, protocol: {{ .protocol }}}
        {{- end }}
    - ports: [{port: {{ $admin.port }}}]
      from:
        {{- include "fleetgate.fromController" $ | nindent 8 }}
    {{- if and $isKong $.Values.networkPolicy.proxyStatusFrom }}
    - ports: [{port: 8100}]
      from: {{ toJson $.Values.networkPolicy.proxyStatusFrom }}
    {{- end }}
{{- end }}
{{- end }}
