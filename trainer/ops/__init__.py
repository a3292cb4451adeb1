"""Fast kernels that the model and the search are built from."""
