"""Ranking quality on held-out events."""
