"""Infrastructure without knowledge of audio."""
