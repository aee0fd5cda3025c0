"""One team's objects, however large, beside another team's traffic. See docs/reference/suites.md."""
