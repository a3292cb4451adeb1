"""Debiased item-to-item lists."""
