"""Retrieval quality on four public logs, beside tuned classical recommenders."""
