"""Synthetic logs whose truth is known."""

from towerline.simulate.scenario import Scenario
from towerline.simulate.tables import simulate
from towerline.simulate.world import World

__all__ = ["Scenario", "World", "simulate"]
