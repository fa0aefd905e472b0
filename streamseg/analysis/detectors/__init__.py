"""The built-in detectors, and the scheduler that runs them together with plugin detectors."""
