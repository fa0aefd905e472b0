"""Persistent data: codebook files, and the state directory with its journal."""
