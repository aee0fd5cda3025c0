# Each is reported.
apiVersion: v1
kind: Service
metadata:
  name: web
  annotations:
    konghq.com/override: legacy
spec: {ports: [{name: http, port: 80}]}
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
apiVersion: configuration.konghq.com/v1
kind: KongIngress
metadata: {name: legacy}
upstream: {algorithm: least-connections}
---
apiVersion: configuration.konghq.com/v1beta1
kind: KongConsumerGroup
metadata:
  name: gold
  annotations:
    kubernetes.io/ingress.class: kong
---
apiVersion: configuration.konghq.com/v1
kind: KongConsumer
metadata:
  name: kim
  annotations:
    kubernetes.io/ingress.class: kong
username: kim
credentials: []
consumerGroups: [gold]
---
apiVersion: configuration.konghq.com/v1alpha1
kind: KongCustomEntity
metadata: {name: graph}
spec: {controllerName: kong, type: degraphql_routes, fields: {}}
---
apiVersion: configuration.konghq.com/v1alpha1
kind: KongLicense
metadata: {name: enterprise}
rawLicenseString: '{}'
