"""Opening and decoding video with PyAV."""
