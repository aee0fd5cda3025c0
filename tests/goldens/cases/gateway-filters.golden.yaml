config:
  plugins:
  - name: cors
    route: httproute.default.filters._.3.0
    config:
      origins:
      - ^https://[^/:]+\.shop\.test$
      methods:
      - PUT
      max_age: 5
      headers:
      - A
  - name: key-auth
    route: httproute.default.filters._.4.0
    config: {}
  - name: post-function
    route: httproute.default.filters._.5.0
    config:
      access:
      - if math.random() < 0.25 then return kong.response.error(500) end
  - name: redirect
    route: httproute.default.filters._.1.0
    config:
      status_code: 308
      location: https://new.test/
      keep_incoming_path: true
  - name: request-termination
    route: httproute.default.mirror._.0.0
    config:
      status_code: 500
  - name: request-transformer
    route: httproute.default.filters._.0.0
    config:
      remove:
        headers:
        - B
      replace:
        headers:
        - a:1
      add:
        headers:
        - a:1
  - name: request-transformer
    route: httproute.default.filters._.2.0
    config:
      replace:
        headers:
        - host:inner.test
        uri: /new$(uri_captures[1] or "")
  - name: response-transformer
    route: httproute.default.filters._.0.0
    config:
      append:
        headers:
        - C:2
  routes:
  - name: httproute.default.filters._.0.0
    service: httproute.default.filters.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: (http.path == "/headers" || http.path ^= "/headers/")
    priority: rank 2
  - name: httproute.default.filters._.1.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: (http.path == "/redirect" || http.path ^= "/redirect/")
    priority: rank 1
  - name: httproute.default.filters._.2.0
    service: httproute.default.filters.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: http.path ~ r#"^/old(\z|/(?s:.*))"#
    priority: rank 5
  - name: httproute.default.filters._.3.0
    service: httproute.default.filters.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: (http.path == "/cors" || http.path ^= "/cors/")
    priority: rank 4
  - name: httproute.default.filters._.4.0
    service: httproute.default.filters.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: (http.path == "/private" || http.path ^= "/private/")
    priority: rank 2
  - name: httproute.default.filters._.5.0
    service: httproute.default.filters.5
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: (http.path == "/slow" || http.path ^= "/slow/")
    priority: rank 4
  - name: httproute.default.mirror._.0.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: (http.path == "/mirror" || http.path ^= "/mirror/")
    priority: rank 3
  services:
  - name: httproute.default.filters.0
    host: web.default.80.svc
  - name: httproute.default.filters.5
    host: web.default.80.svc
    connect_timeout: 120000
    read_timeout: 120000
    write_timeout: 120000
    retries: 0
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  Gateway default/gw:
    served as written: true
    says:
    - Accepted=True Accepted
    - ResolvedRefs=True ResolvedRefs
    - 'listener http: Accepted=True Accepted'
    - 'listener http: ResolvedRefs=True ResolvedRefs'
    - 'listener http: Conflicted=False NoConflicts'
  GatewayClass kong:
    served as written: false
    says:
    - Accepted=True Accepted
  HTTPRoute default/filters:
    served as written: true
    says:
    - 'warning: Service default/absent does not exist'
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=False BackendNotFound Service default/absent does not exist'
  HTTPRoute default/mirror:
    served as written: false
    says:
    - 'broken: rules[0]: filters of type RequestMirror are not supported; the fleetgate plugin for Kong would cure this'
    - 'gw: Accepted=False UnsupportedValue rules[0]: filters of type RequestMirror are not supported; the fleetgate plugin for Kong would cure this'
    - 'gw: ResolvedRefs=True ResolvedRefs'
  KongPlugin default/auth:
    served as written: true
