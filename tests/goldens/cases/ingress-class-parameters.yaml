# translate: --cluster-domain cluster.local
# Both parameters.
apiVersion: networking.k8s.io/v1
kind: IngressClass
metadata: {name: kong}
spec:
  controller: ingress-controllers.konghq.com/kong
  parameters:
    apiGroup: configuration.konghq.com
    kind: IngressClassParameters
    name: old-ways
    namespace: default
    scope: Namespace
---
apiVersion: configuration.konghq.com/v1alpha1
kind: IngressClassParameters
metadata: {name: old-ways}
spec: {serviceUpstream: true, enableLegacyRegexDetection: true}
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
      - {path: '/n/[0-9]+', pathType: ImplementationSpecific, backend: {service: {name: web, port: {number: 80}}}}
