# Each kind of stream route, and one whose backend is missing.
apiVersion: gateway.networking.k8s.io/v1
kind: GatewayClass
metadata: {name: kong}
spec: {controllerName: konghq.com/kic-gateway-controller}
---
apiVersion: v1
kind: Service
metadata: {name: dns}
spec:
  ports: [{port: 53, protocol: UDP}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: gw}
spec:
  gatewayClassName: kong
  listeners:
  - {name: tcp, port: 9000, protocol: TCP}
  - {name: udp, port: 9000, protocol: UDP}
  - {name: tls, port: 9443, protocol: TLS, tls: {mode: Passthrough}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: TCPRoute
metadata: {name: db}
spec:
  parentRefs: [{name: gw}]
  rules: [{backendRefs: [{name: absent, port: 5432}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: UDPRoute
metadata: {name: dns}
spec:
  parentRefs: [{name: gw}]
  rules: [{backendRefs: [{name: dns, port: 53}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: secure}
spec:
  parentRefs: [{name: gw}]
  hostnames: [a.test, '*.b.test']
  rules: [{backendRefs: [{name: web, port: 80}]}]
---
apiVersion: configuration.konghq.com/v1beta1
kind: TCPIngress
metadata:
  name: legacy
  annotations: {kubernetes.io/ingress.class: kong}
spec:
  rules:
  - {port: 9001, backend: {serviceName: web, servicePort: 80}}
  - {port: 9444, host: legacy.test, backend: {serviceName: web, servicePort: 80}}
---
apiVersion: configuration.konghq.com/v1beta1
kind: UDPIngress
metadata:
  name: legacy
  annotations: {kubernetes.io/ingress.class: kong}
spec:
  rules: [{port: 9002, backend: {serviceName: dns, servicePort: 53}}]
