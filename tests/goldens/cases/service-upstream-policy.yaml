# Every part of a policy that open-source Kong has.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    konghq.com/upstream-policy: spread
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: spread}
spec:
  algorithm: consistent-hashing
  slots: 100
  hashOn: {queryArg: user}
  hashOnFallback: {cookie: session, cookiePath: /app}
  healthchecks:
    threshold: 10
    active:
      type: http
      httpPath: /up
      httpsVerifyCertificate: false
      healthy: {interval: 5, successes: 2}
    passive: {unhealthy: {httpFailures: 3, httpStatuses: [500]}}
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongUpstreamPolicy
metadata: {name: unused}
spec: {algorithm: latency}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: app}
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
