"""Benchmarks. They print what they measure, and stop by themselves."""
