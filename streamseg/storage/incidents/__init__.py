"""Incidents with their pictures and clips, and arming."""
