"""Accuracy on a directory of labelled video, with default settings."""
