"""Ingress, and the annotations that Gateway API routes take too."""
