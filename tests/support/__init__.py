"""Shared test helpers: generated video, external programs and servers."""
