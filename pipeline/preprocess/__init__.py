"""The preprocessing job: what has changed, the plan, and the next manifest."""
