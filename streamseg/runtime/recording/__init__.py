"""Recording a clip of each incident."""
