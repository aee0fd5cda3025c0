# Isolation between listeners, a ListenerSet that loses a conflict, and TLS at both ends.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: kong}
spec: {controllerName: konghq.com/kic-gateway-controller}
---
apiVersion: v1
kind: Secret
metadata: {name: tls}
stringData: {tls.crt: $CERT, tls.key: $KEY}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: ca
  labels: {konghq.com/configmap: 'true'}
data: {ca.crt: $CA}
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: kong
  allowedListeners: {namespaces: {from: Same}}
  listeners:
  - {name: any, port: 80, protocol: HTTP}
  - {name: secure, port: 443, protocol: HTTPS, hostname: '*.shop.test', tls: {certificateRefs: [{name: tls}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: ListenerSet
metadata: {name: team}
spec:
  parentRef: {name: gw}
  listeners:
  - {name: own, port: 80, protocol: HTTP, hostname: team.test}
  - {name: taken, port: 443, protocol: HTTPS, hostname: '*.shop.test', tls: {certificateRefs: [{name: tls}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: all}
spec:
  parentRefs: [{name: gw}]
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: BackendTLSPolicy
metadata: {name: web}
spec:
  targetRefs: [{group: '', kind: Service, name: web}]
  validation: {hostname: web.internal, caCertificateRefs: [{group: '', kind: ConfigMap, name: ca}]}
