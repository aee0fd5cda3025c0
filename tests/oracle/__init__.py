"""KIC as the oracle: generated estates, its recorded answers, and ours. See docs/reference/suites.md."""
