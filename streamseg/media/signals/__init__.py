"""Signals in the packets that accompany the video: silence and SCTE-35 cues."""
