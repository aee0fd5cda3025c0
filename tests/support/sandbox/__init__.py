"""A cluster of real processes in namespaces of its own. See docs/sandbox.md."""
