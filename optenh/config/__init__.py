"""Configuration machinery: the base model, YAML input and output, includes and overrides."""
