"""The files of a checkpoint: its weights, and what it made of held-out events."""
