"""What a feature is, and how a data set is stored."""

from transforms import environment

environment.prepare()
