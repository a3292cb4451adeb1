"""From shards to the batches that the model reads."""
