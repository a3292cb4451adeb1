"""The tf.Transform graph that turns raw features into weighted tokens."""
