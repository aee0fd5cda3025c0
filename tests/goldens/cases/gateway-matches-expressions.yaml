# Each kind of match, and KIC's names for the expressions router.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: kong}
spec: {controllerName: konghq.com/kic-gateway-controller}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: kong
  listeners: [{name: http, port: 80, protocol: HTTP}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: gw}]
  hostnames: [shop.test, '*.shop.test']
  rules:
  - name: pages
    matches:
    - path: {value: /cart/}
    - path: {type: Exact, value: /index.html}
    - path: {type: RegularExpression, value: '/item/[0-9]+'}
    backendRefs: [{name: web, port: 80}]
  - matches:
    - method: POST
      headers: [{name: Version, value: '2'}, {name: version, value: only-the-first-counts}]
    backendRefs: [{name: web, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: search}
spec:
  parentRefs: [{name: gw}]
  rules:
  - matches: [{path: {value: /search}, queryParams: [{name: q, value: tea}]}]
    backendRefs: [{name: web, port: 80}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: rpc}
spec:
  parentRefs: [{name: gw}]
  hostnames: [rpc.test]
  rules:
  - matches: [{method: {service: shop.Cart, method: Add}}, {method: {service: shop.Stock}}]
    backendRefs: [{name: web, port: 80}]
