"""Retrieval quality on nine splits of public logs, beside tuned baselines and published figures."""
