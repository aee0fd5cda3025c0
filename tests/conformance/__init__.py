"""The upstream Gateway API conformance suite, run in the sandbox. See docs/reference/sandbox.md."""
