"""Extracting full-resolution frames and clips from files."""
