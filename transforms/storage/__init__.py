"""The files of an output folder, and the lock on it."""
