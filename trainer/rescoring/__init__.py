"""The table of neighbours that the second stage reads."""
