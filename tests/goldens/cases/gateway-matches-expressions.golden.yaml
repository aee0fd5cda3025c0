config:
  routes:
  - name: httproute.default.search._.0.0
    service: httproute.default.search.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: any(http.queries.q) == "tea" && (http.path == "/search" || http.path ^= "/search/")
    priority: 1073741823
  - name: httproute.default.shop._.shop.test.1.0
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && http.method == "POST" && any(http.headers.version) == "2" && http.path ^= "/"
    priority: 3023925411839
  - name: httproute.default.shop._.shop.test.0.0
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && (http.path == "/cart" || http.path ^= "/cart/")
    priority: 3024462282751
  - name: httproute.default.shop.shop.test.0.1
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && http.path == "/index.html"
    priority: 70087826472959
  - name: httproute.default.shop._.shop.test.0.2
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && http.path ~ "^/item/[0-9]+"
    priority: 3292360867839
  - name: grpcroute.default.rpc.rpc.test.0.0
    service: grpcroute.default.rpc.rpc.test.0
    protocols: [grpc]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "rpc.test" && http.path == "/shop.Cart/Add"
    priority: 70087826472959
  - name: httproute.default.shop.shop.test.0.2
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && http.path ~ "^/item/[0-9]+"
    priority: 70087692255231
  - name: grpcroute.default.rpc.rpc.test.0.1
    service: grpcroute.default.rpc.rpc.test.0
    protocols: [grpc]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "rpc.test" && http.path ^= "/shop.Stock/"
    priority: 69820733194239
  - name: httproute.default.shop.shop.test.1.0
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && http.method == "POST" && any(http.headers.version) == "2" && http.path ^= "/"
    priority: 69819256799231
  - name: httproute.default.shop.shop.test.0.0
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) == "shop.test" && (http.path == "/cart" || http.path ^= "/cart/")
    priority: 69819793670143
  - name: httproute.default.shop._.shop.test.0.1
    service: httproute.default.shop.0
    protocols: [http]
    strip_path: false
    preserve_host: true
    expression: lower(http.host) =^ ".shop.test" && http.path == "/index.html"
    priority: 3292495085567
  services:
  - {name: grpcroute.default.rpc.rpc.test.0, host: web.default.80.svc, protocol: grpc}
  - {name: httproute.default.shop.0, host: web.default.80.svc}
  - {name: httproute.default.search.0, host: web.default.80.svc}
  targets:
  - {upstream: web.default.80.svc, target: '192.0.2.1:8080'}
  upstreams:
  - {name: web.default.80.svc}
status:
  GRPCRoute default/rpc:
    served as written: true
    says: ['gw: Accepted=True Accepted', 'gw: ResolvedRefs=True ResolvedRefs']
  Gateway default/gw:
    served as written: true
    says: [Accepted=True Accepted, ResolvedRefs=True ResolvedRefs, 'listener http: Accepted=True Accepted', 'listener http: ResolvedRefs=True ResolvedRefs', 'listener
        http: Conflicted=False NoConflicts']
  GatewayClass kong:
    served as written: false
    says: [Accepted=True Accepted]
  HTTPRoute default/search:
    served as written: true
    says: ['gw: Accepted=True Accepted', 'gw: ResolvedRefs=True ResolvedRefs']
  HTTPRoute default/shop:
    served as written: true
    says: ['gw: Accepted=True Accepted', 'gw: ResolvedRefs=True ResolvedRefs']
