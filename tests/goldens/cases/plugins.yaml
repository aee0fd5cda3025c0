# On a route, on a Service, global, from a Secret, and attached by nothing.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    konghq.com/plugins: whole
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: app
  annotations:
    konghq.com/plugins: patched, shared
spec:
  ingressClassName: kong
  rules:
  - host: app.test
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
---
apiVersion: v1
kind: Secret
metadata: {name: settings}
stringData: {whole: 'minute: 5', names: '["token"]'}
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: whole}
plugin: rate-limiting
configFrom: {secretKeyRef: {name: settings, key: whole}}
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: patched}
plugin: key-auth
config: {hide_credentials: true}
configPatches:
- path: /key_names
  valueFrom: {secretKeyRef: {name: settings, key: names}}
---
apiVersion: configuration.konghq.com/v1
kind: KongClusterPlugin
metadata:
  name: shared
  annotations:
    kubernetes.io/ingress.class: kong
plugin: cors
protocols: [https]
disabled: true
---
apiVersion: configuration.konghq.com/v1
kind: KongClusterPlugin
metadata:
  name: metrics
  labels: {global: 'true'}
  annotations:
    kubernetes.io/ingress.class: kong
plugin: prometheus
---
apiVersion: configuration.konghq.com/v1
kind: KongPlugin
metadata: {name: unattached}
plugin: acl
