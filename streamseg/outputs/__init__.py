"""Built-in outputs: the console, JSON lines, metrics and export formats."""
