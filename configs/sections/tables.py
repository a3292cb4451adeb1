"""The input tables: the log, the catalogue and the users."""

import codecs
import zoneinfo
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from configs.conditions import Condition
from configs.section import Section, is_unset

Weight = Annotated[float, Field(ge=0, le=1e30)]


def _names(given: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else given or ()


class Feature(Section):
    type: Literal["categorical", "multi_hot", "text", "numeric", "vector"]
    """How the column's cells are understood. A vector is a precomputed embedding."""
    column: str | None = None
    """The column to read, where it differs from the feature's name."""
    separator: str = Field("|", min_length=1)
    """What stands between the values in a multi_hot cell. Lists need none."""
    weights: str | None = None
    """A parallel column with one weight for each value of a multi_hot cell."""
    strict: bool = Field(True, repr=False, exclude_if=bool)  # Unseen by fingerprints while true.
    """If false, a numeric cell such as `2 - 4` counts as missing, and its row is kept."""

    @model_validator(mode="after")
    def _only_lists_have_weights(self) -> Self:
        if self.weights and self.type != "multi_hot":
            raise ValueError("only a multi_hot feature has weights")
        return self


class Table(Section):
    path: str
    """A file, folder or glob: local, or on gs:// or s3://."""
    format: Literal["csv", "jsonl", "parquet", "excel"] | None = None
    """By default the file's ending decides, and an unknown ending means delimited text (csv)."""
    sheet: str | None = Field(None, exclude_if=not_)
    """A workbook's sheet. By default, every visible sheet that has the columns."""
    encoding: str = "utf-8"
    """The encoding of text files, such as cp1252, utf-16 or shift_jis."""
    separator: str | None = Field(None, min_length=1, max_length=8)
    """What stands between columns. Comma, tab, semicolon and pipe need no setting."""
    quote: str = Field('"', max_length=1)
    """What encloses a cell that holds separators. Set it to "" where quotes are plain text."""
    escape: str = Field("", max_length=1)
    """What marks a quote inside a cell, where it is not doubled. Spark writes a backslash."""
    columns: tuple[str, ...] | None = None
    """The names of all columns, in order, for files without a header."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Once it is set, the other mark may group thousands."""
    timezone: str = "UTC"
    """Where days end, and the zone of times that name none. An IANA name such as Europe/Paris."""
    time_format: str | None = None
    """A strptime pattern, or seconds, milliseconds, microseconds, nanoseconds or spreadsheet."""
    fill_down: dict[str, tuple[str, ...]] = Field(default_factory=dict, exclude_if=not_)
    """Columns that are filled only on an order's or a product's first line, under the column that
    its lines share, as in {Name: [Financial Status]}. An empty cell takes the value above it."""
    where: tuple[str, ...] = ()
    """Conditions that a row must all meet, such as `rating >= 4` or `event in [view, buy]`."""
    max_malformed: float = Field(0.01, ge=0, le=1)
    """The run stops when a larger share of the rows cannot be read."""

    def row_settings(self) -> dict[str, object]:
        """The settings that decide which rows a given file yields."""
        settings = self.model_dump(exclude={"path", "max_malformed", "max_gap_days"})
        if settings.get("item_separator") == "":  # It answers a question, and changes no row.
            del settings["item_separator"]
        return settings

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is no encoding; try utf-8, cp1252 or utf-16") from None
        return codecs.lookup(name).name

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        if name != "UTC" and name not in zoneinfo.available_timezones() - {"localtime", "Factory"}:
            raise ValueError(f"{name!r} is no time zone; use a name such as Europe/Paris")
        return name

    @field_validator("separator", "quote", "escape")
    @classmethod
    def _usable_mark(cls, mark: str | None) -> str | None:
        if mark and (not mark.isascii() or set(mark) & set("\r\n\0")):
            raise ValueError("use ASCII characters other than line breaks")
        return "\t" if mark in ("\\t", "tab") else mark

    @field_validator("time_format")
    @classmethod
    def _known_time_format(cls, name: str | None) -> str | None:
        units = ("seconds", "milliseconds", "microseconds", "nanoseconds", "spreadsheet")
        if name is not None and name not in units and "%y" not in name.lower():
            raise ValueError(
                f'use a pattern with a year, such as "%d/%m/%Y %H:%M", or one of {", ".join(units)}'
            )
        return name

    @field_validator("where", "dislike", "filters", "guests", mode="before", check_fields=False)
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return (given,) if isinstance(given, str) else given

    @field_validator("where", "dislike", check_fields=False)
    @classmethod
    def _readable_conditions(cls, where: tuple[str, ...]) -> tuple[str, ...]:
        for text in where:
            Condition.parse(text)
        return where


class Log(Table):
    user: str | tuple[str, ...] | None = None
    """The column that says who acted, or several, of which the first that is filled counts.
    Optional when seed_item is given."""
    guests: tuple[str, ...] | None = Field(None, exclude_if=is_unset)
    """The values of `user` that stand for nobody, such as [0, anonymous], or [] if there are none.
    By default the log's values decide."""
    item: str
    """The column that says which item they chose. A list gives one event for each element."""
    item_separator: str | None = Field(None, exclude_if=is_unset)
    """What stands between several items in one cell, such as a comma. "" says that each cell
    is one item, whatever it holds."""
    time: str | tuple[str, ...] | None = None
    """The column that says when, or a date's and a clock's, as in [Date, Time].
    Without it there is one shard and a seeded random hold-out."""
    event: str | None = Field(None, exclude_if=not_)
    """The column with each event's type, such as view or buy, which the history then carries."""
    reward: str | None = None
    """The column that weights each example: a number, or an event type that `rewards` maps."""
    rewards: dict[str, Weight] = Field(default_factory=dict)
    """The reward for each event type, such as {view: 1, buy: 5}. Other types are set aside."""
    max_reward: float = Field(1e9, gt=0, le=1e30)
    """Larger rewards count as this much."""
    seed_item: str | None = None
    """The column with the item on screen, whose id and features feed the query tower."""
    session: str | None = None
    """The column that co-occurrence counts over, instead of the user."""
    label: str | None = None
    """The column in which 0, false or no marks an item that was shown and skipped."""
    dislike: tuple[str, ...] = Field((), exclude_if=not_)
    """Conditions such as `rating <= 2`. A row that meets any of them is no example, and its item
    is never offered to that user."""
    context: dict[str, Feature] = Field(default_factory=dict)
    """Features that are known at request time."""
    max_gap_days: int = Field(366, ge=1)
    """A few rows dated further than this from all the rest are set aside as stray."""

    @property
    def user_columns(self) -> tuple[str, ...]:
        return _names(self.user)

    @property
    def time_columns(self) -> tuple[str, ...]:
        return _names(self.time)

    @field_validator("user", "time")
    @classmethod
    def _one_alone(cls, names: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        return names[0] if isinstance(names, tuple) and len(names) == 1 else names or None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not self.user and not self.seed_item:
            raise ValueError("name a `user` column, a `seed_item` column or both")
        if self.item in (*self.user_columns, self.seed_item):
            raise ValueError(f"`item` needs a column of its own, and {self.item!r} is named twice")
        if len(self.time_columns) > 2:
            raise ValueError("`time` is one column, or a date's and a clock's, as in [Date, Time]")
        if self.rewards and not self.reward:
            raise ValueError("`rewards` needs `reward` to name the column of event types")
        return self


class Users(Table):
    id: str
    """The column with the ids that the log uses."""
    features: dict[str, Feature] = Field(default_factory=dict)
    """The columns that the model learns from."""


class Items(Users):
    released: str | None = None
    """The column that says when an item came out: a time, a year, or a title like `Heat (1995)`."""
    title: str | None = None
    """The column to show beside an id. By default it is the first text feature."""
    filters: tuple[str, ...] = Field((), exclude_if=not_)
    """Columns that requests may filter by and the model does not learn from, such as in_stock."""
