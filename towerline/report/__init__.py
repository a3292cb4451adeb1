"""A run's results as one self-contained HTML page, and as metrics.json."""
