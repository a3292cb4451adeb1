"""The training loop, its schedules and its checkpoint."""
