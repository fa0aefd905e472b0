"""Finite jobs built on the runtime: analyze, learn, export and extract."""
