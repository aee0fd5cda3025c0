# Annotations that choose requests.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: narrow
  annotations:
    konghq.com/methods: get,POST
    konghq.com/snis: app.test
    konghq.com/protocols: https
    konghq.com/host-aliases: alias.test
    konghq.com/headers-separator: ;
    konghq.com/headers.x-tier: gold;a,b
    konghq.com/headers.x-version: ~*^v[0-9]$
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: regex
  annotations:
    konghq.com/regex-prefix: /@
    konghq.com/regex-priority: '7'
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: '/@/n/[0-9]+', pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
