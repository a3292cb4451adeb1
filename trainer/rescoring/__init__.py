"""The second stage, which reorders the candidates that the towers find."""
