"""Training speed beside stock TensorFlow Recommenders."""
