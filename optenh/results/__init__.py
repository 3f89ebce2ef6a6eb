"""Loading a finished study and applying its parameters to new audio."""
