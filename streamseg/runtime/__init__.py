"""Threads, clocks and shutdown: connects sources, analysis and outputs."""
