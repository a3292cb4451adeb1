"""Item-to-item lists: quality beside the baselines, consistency of the estimate, and scale."""
