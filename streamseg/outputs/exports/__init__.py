"""Export formats. Each format is a function from shot lists to chunks of text."""
