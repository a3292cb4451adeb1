"""The typed config schema and the example configs."""
