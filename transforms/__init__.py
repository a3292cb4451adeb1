"""What a feature is, and how a data set is stored."""

from transforms.runtime import environment

environment.prepare()
