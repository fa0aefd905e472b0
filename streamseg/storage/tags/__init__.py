"""Stored tags: codebook files, queries and edits."""
