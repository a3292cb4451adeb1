"""The conditions of `require`, and the attributes of the catalogue that they read."""
