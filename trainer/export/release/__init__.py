"""The gate, and the versions that pass it."""
