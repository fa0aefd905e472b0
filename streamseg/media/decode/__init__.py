"""Decoding video packets into images."""
