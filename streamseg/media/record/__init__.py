"""Copying a source's packets to MP4 clips, without encoding the video."""
