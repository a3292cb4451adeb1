"""What an update can start from: the stored checkpoints, and how the data has changed since."""
