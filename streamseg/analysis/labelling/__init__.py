"""Labels shots and alerts with a text model, off the per-frame path."""
