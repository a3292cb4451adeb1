"""The sections of a config. A field's docstring is its entry in the reference."""
