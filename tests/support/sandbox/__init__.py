"""A cluster of real processes in namespaces of its own. See docs/reference/sandbox.md."""
