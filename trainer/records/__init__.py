"""What the stages leave in the output folder. Nothing here imports TensorFlow."""
