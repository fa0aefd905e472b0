"""Events, settings, time, sources, tag records and plugin interfaces. No I/O and no heavy imports."""
