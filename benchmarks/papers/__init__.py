"""The papers' experiments, one command each. docs/papers.md has the results."""
