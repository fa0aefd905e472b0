"""`activity`: background subtraction, then blobs, then tracks, then one condition for each zone."""
