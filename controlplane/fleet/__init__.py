"""Finding proxies and keeping each one on the revision it should hold."""
