apiVersion: v2
name: fleetgate
description: A Kubernetes control plane for a fleet of DB-less Kong or Caddy proxies, and the fleet itself
type: application
version: 0.1.0
appVersion: 0.1.0
# For the sleep action of preStop hooks.
kubeVersion: ">=1.30.0-0"
keywords: [gateway-api, ingress, kong, caddy]
