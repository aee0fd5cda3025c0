"""Finding proxies and keeping each one on the version it should hold."""
