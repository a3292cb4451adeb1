"""The input tables: the log, the catalogue and the users."""

from typing import Literal

from configs.section import Section


class Feature(Section):
    type: Literal["categorical", "multi_hot", "text", "numeric"]
    separator: str | None = None
    weights: str | None = None


class Table(Section):
    path: str


class Log(Table):
    user: str | None = None
    item: str
    time: str | None = None
    timezone: str = "UTC"
    reward: str | None = None
    seed_item: str | None = None
    session: str | None = None
    label: str | None = None
    context: dict[str, Feature] = {}


class Users(Table):
    id: str
    features: dict[str, Feature] = {}


class Items(Users):
    released: str | None = None
    title: str | None = None
