"""The index alone, beside TFRS's BruteForce and ScaNN layers."""
