"""Decoding video packets into thumbnails."""
