"""The workers that read and analyse streams, and the edits that reach them."""
