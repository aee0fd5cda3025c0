# A tenth of the shop's traffic goes to a canary, and so does everything under /beta.
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: shop
spec:
  parentRefs:
    - name: public
  hostnames:
    - shop.example.com
  rules:
    - backendRefs:
        - { name: shop, port: 80, weight: 90 }
        - { name: shop-canary, port: 80, weight: 10 }
    - matches:
        - path: { type: PathPrefix, value: /beta }
      backendRefs:
        - { name: shop-canary, port: 80 }
