"""Models that are trained only to be measured. Nothing here writes to the output folder."""
