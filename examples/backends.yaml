# The backends. The sandbox runs no containers: there, an echo server answers for each Service.
apiVersion: v1
kind: Service
metadata:
  name: shop
spec:
  selector: { app: shop }
  ports:
    - { name: http, port: 80, targetPort: 8080 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: whoami
          image: traefik/whoami:v1.11
          args: [--port=8080, --name=shop]
---
apiVersion: v1
kind: Service
metadata:
  name: shop-canary
spec:
  selector: { app: shop-canary }
  ports:
    - { name: http, port: 80, targetPort: 8080 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop-canary
spec:
  selector:
    matchLabels: { app: shop-canary }
  template:
    metadata:
      labels: { app: shop-canary }
    spec:
      containers:
        - name: whoami
          image: traefik/whoami:v1.11
          args: [--port=8080, --name=shop-canary]
---
apiVersion: v1
kind: Service
metadata:
  name: blog
spec:
  selector: { app: blog }
  ports:
    - { name: http, port: 80, targetPort: 8080 }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: blog
spec:
  selector:
    matchLabels: { app: blog }
  template:
    metadata:
      labels: { app: blog }
    spec:
      containers:
        - name: whoami
          image: traefik/whoami:v1.11
          args: [--port=8080, --name=blog]
