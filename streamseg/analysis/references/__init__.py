"""Recognition of known clips: fingerprints, an iterative DTW search, and alignment to the frame."""
