"""The GStreamer element.

GStreamer embeds the distribution's Python, which is too old for streamseg. So `element`, `connection` and
`rows` run there, on Python 3.11 or later with only `gi`, and send frames to `worker` in streamseg's own
Python. Both processes import `protocol`.
"""
