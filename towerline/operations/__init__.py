"""Running the stages, watching the result, and mending it."""
