"""From candidates to a final list, for fitting, evaluation, the gate and serving alike."""
