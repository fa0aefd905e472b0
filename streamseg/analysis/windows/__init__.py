"""Re-segmentation of finished windows into activities or scenes."""
