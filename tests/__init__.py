"""Tests, and the sandbox that they share with the demo and the benchmarks."""
