config:
  plugins:
  - name: request-termination
    route: default.gated.web.app.test.80
    config:
      status_code: 500
  - name: request-termination
    route: default.guard.web.app.test.80
    config:
      status_code: 500
  routes:
  - name: default.gated.web.app.test.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && (http.path == "/gated" || http.path ^= "/gated/")
    priority: rank 1
  - name: default.guard.web.app.test.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && (http.path == "/guard" || http.path ^= "/guard/")
    priority: rank 1
  - name: default.other.web.app.test.80
    service: default.web.80
    protocols:
    - http
    - https
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "app.test" && (http.path == "/other" || http.path ^= "/other/")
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
  Ingress default/gated:
    served as written: false
    says:
    - 'broken: annotation konghq.com/rewrite: it needs --feature-gates=RewriteURIs=true'
  Ingress default/guard:
    served as written: false
    says:
    - 'broken: annotation konghq.com/methods is ''GET POST'', but must be a list separated by commas, each item an HTTP method'
  Ingress default/other:
    served as written: true
    says:
    - 'warning: annotation konghq.com/override has no effect on a route'
    - 'warning: annotation konghq.com/strip-path is ''yes'', but must be true or false'
