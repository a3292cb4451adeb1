"""Pairs of items that occur together: the rules for what is a pair, and the stored counts."""
