"""From stored events to day shards with histories."""
