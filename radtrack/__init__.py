"""Benchmark chest X-ray report generators."""
