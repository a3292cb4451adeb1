"""The two towers and the trend."""
