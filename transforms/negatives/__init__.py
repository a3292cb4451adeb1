"""Balanced negatives for positive-only data, after Infer.NET's Matchbox."""

from transforms.negatives.balanced import Negatives, balanced_negatives

__all__ = ["Negatives", "balanced_negatives"]
