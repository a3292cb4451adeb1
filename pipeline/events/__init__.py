"""The event store, which keeps every raw file's rows."""
