# TLS to the backend.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    konghq.com/protocol: https
    konghq.com/client-cert: client
    konghq.com/tls-verify: 'true'
    konghq.com/tls-verify-depth: '2'
    konghq.com/ca-certificates-secrets: ca
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Service
metadata:
  name: other
  annotations:
    konghq.com/protocol: https
    konghq.com/tls-verify: 'true'
    konghq.com/ca-certificates-configmaps: ca
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: v1
kind: Secret
metadata: {name: client}
stringData: {tls.crt: $CERT, tls.key: $KEY}
---
apiVersion: v1
kind: Secret
metadata: {name: ca}
stringData: {cert: $CA}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ca, labels: {konghq.com/configmap: 'true'}}
data: {ca.crt: $CA}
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
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: other}
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /other, pathType: Prefix, backend: {service: {name: other, port: {number: 80}}}}
