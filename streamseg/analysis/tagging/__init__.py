"""Shot descriptors and their online clustering into tags."""
