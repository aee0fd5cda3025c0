"""What a proxy should serve, in no proxy's syntax."""
