"""Frames in, events out. No sockets, files or threads, and no event depends on the clock."""
