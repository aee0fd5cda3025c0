{{/* What differs between the kinds of proxy. Each takes a fleet's values. */}}

{{/* Where the fleet's Kongs get the fleetgate plugin, or nothing if they do not. */}}
{{- define "fleetgate.kong.pluginFolder" -}}
{{- $isWanted := .kong.liveChanges -}}
{{- if not (kindIs "bool" $isWanted) -}}
  {{- $isWanted = regexMatch `^3\.9(\.\d+)?($|[-@])` (toString .kong.image.tag) -}}
  {{- /* These would replace ours, and Kong does not start if it cannot find a plugin. */ -}}
  {{- range .extraEnv -}}
    {{- if has .name (list "KONG_PLUGINS" "KONG_LUA_PACKAGE_PATH") }}{{ $isWanted = false }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- if and (eq .type "kong") $isWanted }}/opt/fleetgate-plugin{{ end -}}
{{- end }}

{{- define "fleetgate.kong.container" -}}
{{- $streams := list -}}
{{- range .streams -}}
  {{- $option := get (dict "TLS" " ssl" "UDP" " udp") .protocol -}}
  {{- $streams = append $streams (printf "0.0.0.0:%d%s" (int .targetPort) $option) -}}
  {{- $streams = append $streams (printf "[::]:%d%s" (int .targetPort) $option) -}}
{{- end -}}
{{- /* Before Kong 3.6, a plain port with http2 speaks nothing else. */ -}}
{{- $http2 := regexMatch `^3\.[45]($|[-.@])` (toString .kong.image.tag) | ternary "" " http2" -}}
{{- $settings := dict
  "database" "off"
  "prefix" "/var/run/kong"
  "anonymous_reports" "off"
  "nginx_daemon" "off"
  "proxy_listen" (printf "0.0.0.0:8000%s, [::]:8000%s, 0.0.0.0:8443 http2 ssl, [::]:8443 http2 ssl" $http2 $http2)
  "stream_listen" (join ", " $streams | default "off")
  "port_maps" (printf "%d:8000, %d:8443" (int .service.httpPort) (int .service.httpsPort))
  "status_listen" "0.0.0.0:8100, [::]:8100"
  "admin_gui_listen" "off"
  "admin_listen" "0.0.0.0:8444 ssl, [::]:8444 ssl"
  "admin_ssl_cert" "/etc/fleetgate/tls/tls.crt"
  "admin_ssl_cert_key" "/etc/fleetgate/tls/tls.key"
  "nginx_admin_ssl_client_certificate" "/etc/fleetgate/tls/ca.crt"
  "nginx_admin_ssl_verify_client" "on"
  "admin_access_log" "off"
  "proxy_access_log" "/dev/stdout"
  "proxy_stream_access_log" "/dev/stdout basic"
  "proxy_error_log" "/dev/stderr"
  "proxy_stream_error_log" "/dev/stderr"
  "admin_error_log" "/dev/stderr"
  "status_error_log" "/dev/stderr"
-}}
{{- range $setting, $value := .kong.settings }}{{ $_ := set $settings $setting $value }}{{ end -}}
{{- with include "fleetgate.kong.pluginFolder" . -}}
  {{- $plugins := dig "plugins" "bundled" $settings | default "off" | nospace | splitList "," -}}
  {{- $_ := set $settings "plugins" (append (without $plugins "off" "fleetgate") "fleetgate" | join ",") -}}
  {{- $paths := $settings.lua_package_path | default "./?.lua;./?/init.lua;" -}}
  {{- $_ := set $settings "lua_package_path" (printf "%s/?.lua;%s" . $paths) -}}
{{- end -}}
env:
  {{- range $setting, $value := $settings }}
  {{- /* YAML reads a bare on or off as a boolean, and Go prints a large number with an exponent. */}}
  {{- if kindIs "bool" $value }}{{ $value = ternary "on" "off" $value }}{{ end }}
  - {name: KONG_{{ upper $setting }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
  {{- end }}
  {{- range .extraEnv }}
  - {{ toJson . }}
  {{- end }}
# It passes once Kong holds a config, a moment before it routes by it. So it must pass twice.
readinessProbe:
  httpGet: {path: /status/ready, port: 8100}
  periodSeconds: 2
  timeoutSeconds: 10
  successThreshold: 2
  failureThreshold: 5
# Loading a large config can stall Kong for seconds.
livenessProbe:
  httpGet: {path: /status, port: 8100}
  timeoutSeconds: 10
  failureThreshold: 9
{{ include "fleetgate.containerSecurity" list }}
{{- end }}

{{- define "fleetgate.caddy.container" -}}
{{- if .streams }}{{ fail "Caddy cannot serve streams" }}{{ end -}}
command: [caddy, run]
env:
  - {name: CADDY_ADMIN, value: ":2019"}
  - {name: XDG_CONFIG_HOME, value: /var/run/caddy}
  - {name: XDG_DATA_HOME, value: /var/run/caddy}
  {{- range .extraEnv }}
  - {{ toJson . }}
  {{- end }}
# Caddy listens only once it holds a config.
readinessProbe:
  tcpSocket: {port: 8000}
  periodSeconds: 2
livenessProbe:
  tcpSocket: {port: 2019}
  failureThreshold: 9
{{- /* The image's binary carries this capability, and cannot be executed without it. */}}
{{ include "fleetgate.containerSecurity" (list "NET_BIND_SERVICE") }}
{{- end }}
