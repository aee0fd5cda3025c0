"""What operators read: gRPC, health and metrics."""
