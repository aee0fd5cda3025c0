"""The Gateway API, and Kong's TCP and UDP ingresses."""
