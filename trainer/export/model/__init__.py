"""What runs inside the SavedModel, from a request to its answer."""
