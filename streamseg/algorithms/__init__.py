"""Numerical algorithms on arrays, independent of video, timestamps and events."""
