"""The upstream Gateway API conformance suite, run in the sandbox. See docs/reference/suites.md."""
