"""The jobs that read a finished data set."""
