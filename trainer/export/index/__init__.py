"""The indexes that find the largest inner products."""
