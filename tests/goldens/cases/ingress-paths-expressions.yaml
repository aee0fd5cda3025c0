# Path types, a wildcard, a named port and a default backend.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app}
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /prefix/, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
      - {path: /exact.txt, pathType: Exact, backend: {service: {name: web, port: {number: 80}}}}
      - {path: /start, pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
      - {path: '/~/n/[0-9]+$', pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: wild}
spec:
  ingressClassName: kong
  rules:
  - host: '*.app.test'
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {name: http}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: fallback}
spec:
  ingressClassName: kong
  defaultBackend: {service: {name: web, port: {number: 80}}}
