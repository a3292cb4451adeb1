"""From a checkpoint to a published SavedModel."""
