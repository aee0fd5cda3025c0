# The older keeps a prefix.
apiVersion: configuration.konghq.com/v1alpha1
kind: KongVault
metadata:
  name: old
  annotations:
    kubernetes.io/ingress.class: kong
  creationTimestamp: '2020-01-01T00:00:00Z'
spec: {backend: env, prefix: secrets, config: {prefix: SECRET_}}
---
apiVersion: configuration.konghq.com/v1alpha1
kind: KongVault
metadata:
  name: new
  annotations:
    kubernetes.io/ingress.class: kong
spec: {backend: env, prefix: secrets}
