"""How many sessions hold each pair of items."""
