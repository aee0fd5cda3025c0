config:
  routes:
  - name: default.narrow.web.app.test.80
    service: default.web.80
    protocols:
    - https
    strip_path: false
    preserve_host: true
    expression: ((lower(http.host) == "alias.test" && (net.protocol != "https" || tls.sni == "app.test") && (http.method == "GET" || http.method == "POST") && (any(http.headers.x_tier) == "gold" || any(http.headers.x_tier) == "a,b") && any(http.headers.x_version) ~ "^v[0-9]$" && http.path ^= "/") || (lower(http.host) == "app.test" && (net.protocol != "https" || tls.sni == "app.test") && (http.method == "GET" || http.method == "POST") && (any(http.headers.x_tier) == "gold" || any(http.headers.x_tier) == "a,b") && any(http.headers.x_version) ~ "^v[0-9]$" && http.path ^= "/"))
    priority: rank 2
  - name: default.regex.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && http.path ~ "^/n/[0-9]+"
    priority: rank 1
  services:
  - name: default.web.80
    host: web.default.80.svc
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Ingress default/narrow:
    served as written: true
  Ingress default/regex:
    served as written: true
