"""Compares each new day and catalogue with the recent past, and holds what does not fit."""
