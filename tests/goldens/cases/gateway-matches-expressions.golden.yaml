config:
  plugins:
  - name: request-termination
    route: fleetgate-grpc~unmatched
    config:
      status_code: 404
      content_type: text/plain
      body: no route matches
  routes:
  - name: fleetgate-grpc~unmatched
    protocols:
    - grpc
    - grpcs
    expression: http.headers.content_type ~ "^application/grpc($|[+;])"
  - name: grpcroute.default.rpc.rpc.test.0.0
    service: grpcroute.default.rpc.rpc.test.0
    protocols:
    - grpc
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "rpc.test" && http.path == "/shop.Cart/Add"
    priority: rank 1
  - name: grpcroute.default.rpc.rpc.test.0.1
    service: grpcroute.default.rpc.rpc.test.0
    protocols:
    - grpc
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "rpc.test" && http.path ^= "/shop.Stock/"
    priority: rank 3
  - name: httproute.default.search._.0.0
    service: httproute.default.search.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: any(http.queries.q) == "tea" && (http.path == "/search" || http.path ^= "/search/")
    priority: rank 10
  - name: httproute.default.shop._.shop.test.0.0
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && (http.path == "/cart" || http.path ^= "/cart/")
    priority: rank 8
  - name: httproute.default.shop._.shop.test.0.1
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && http.path == "/index.html"
    priority: rank 6
  - name: httproute.default.shop._.shop.test.0.2
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && http.path ~ "^/item/[0-9]+"
    priority: rank 7
  - name: httproute.default.shop._.shop.test.1.0
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && http.method == "POST" && any(http.headers.version) == "2" && http.path ^= "/"
    priority: rank 9
  - name: httproute.default.shop.shop.test.0.0
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && (http.path == "/cart" || http.path ^= "/cart/")
    priority: rank 4
  - name: httproute.default.shop.shop.test.0.1
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && http.path == "/index.html"
    priority: rank 1
  - name: httproute.default.shop.shop.test.0.2
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && http.path ~ "^/item/[0-9]+"
    priority: rank 2
  - name: httproute.default.shop.shop.test.1.0
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && http.method == "POST" && any(http.headers.version) == "2" && http.path ^= "/"
    priority: rank 5
  services:
  - name: grpcroute.default.rpc.rpc.test.0
    host: web.default.80.svc
    protocol: grpc
  - name: httproute.default.search.0
    host: web.default.80.svc
  - name: httproute.default.shop.0
    host: web.default.80.svc
  targets:
  - upstream: web.default.80.svc
    target: 192.0.2.1:8080
  upstreams:
  - name: web.default.80.svc
status:
  GRPCRoute default/rpc:
    served as written: true
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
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
  HTTPRoute default/search:
    served as written: true
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
  HTTPRoute default/shop:
    served as written: true
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
