config:
  routes:
  - name: grpcroute.default.rpc.0.0
    service: grpcroute.default.rpc.0
    protocols:
    - grpc
    strip_path: false
    preserve_host: true
    paths:
    - ~/shop\.Cart/Add\z
    hosts:
    - rpc.test
    regex_priority: rank 1
  - name: grpcroute.default.rpc.0.1
    service: grpcroute.default.rpc.0
    protocols:
    - grpc
    strip_path: false
    preserve_host: true
    paths:
    - ~/shop\.Stock/
    hosts:
    - rpc.test
    regex_priority: rank 3
  - name: httproute.default.shop.0.0
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/cart(?:/|\z)
    hosts:
    - shop.test
    regex_priority: rank 4
  - name: httproute.default.shop.0.0~14e1a2a02
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/item/[0-9]+(?#shop.test:0)
    hosts:
    - shop.test
    regex_priority: rank 2
  - name: httproute.default.shop.0.0~4f5ff0feb
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/cart(?:/|\z)(?#*.shop.test:0)
    hosts:
    - '*.shop.test'
    regex_priority: rank 8
  - name: httproute.default.shop.0.0~82e253c75
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/item/[0-9]+(?#*.shop.test:0)
    hosts:
    - '*.shop.test'
    regex_priority: rank 7
  - name: httproute.default.shop.0.0~b157c00ce
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/index\.html\z
    hosts:
    - shop.test
    regex_priority: rank 1
  - name: httproute.default.shop.0.0~cf38d93ed
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/index\.html\z(?#*.shop.test:0)
    hosts:
    - '*.shop.test'
    regex_priority: rank 6
  - name: httproute.default.shop.1.0
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/(?#shop.test:1)
    hosts:
    - shop.test
    methods:
    - POST
    headers:
      version:
      - '2'
    regex_priority: rank 5
  - name: httproute.default.shop.1.0~86ec6be29
    service: httproute.default.shop.0
    protocols:
    - http
    strip_path: false
    preserve_host: true
    paths:
    - ~/(?#*.shop.test:1)
    hosts:
    - '*.shop.test'
    methods:
    - POST
    headers:
      version:
      - '2'
    regex_priority: rank 9
  services:
  - name: grpcroute.default.rpc.0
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
    served as written: false
    says:
    - 'broken: Kong''s traditional router cannot match query parameters; the expressions router can.'
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
  HTTPRoute default/shop:
    served as written: true
    says:
    - 'gw: Accepted=True Accepted'
    - 'gw: ResolvedRefs=True ResolvedRefs'
