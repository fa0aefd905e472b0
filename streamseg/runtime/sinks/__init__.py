"""The workers that deliver events to sinks, and their rules."""
