"""Lets held data in, takes stored events out, and undoes that. None of it deletes an event.

Call these while holding the output folder's lock. They read no new log file.
"""

import datetime
import os
from collections.abc import Sequence
from dataclasses import replace

from configs.conditions import Condition
from configs.config import Config
from configs.errors import UserError
from pipeline.events.withdrawals import stored_column
from pipeline.preprocess.stage import preprocess
from transforms.dataset import Dataset
from transforms.runtime.progress import say
from transforms.storage.events import CATALOGUE, Held, Source, Withdrawal
from transforms.storage.manifest import Manifest, day_name


def accept(config: Config, names: Sequence[str] = (), beam_flags: Sequence[str] = ()) -> None:
    """Lets what is held into the data set. An accepted day is not checked again.

    Args:
        config: the project.
        names: dates such as "2024-01-05", or "catalogue". By default, all that is held. A day
            that waits for the log to reach it can be named too.
        beam_flags: for the preprocessing job.
    """
    last = _manifest(config)
    held = [each.name for each in last.held]
    waiting = {day_name(day) for day in last.waiting if day > last.days[-1].number}
    chosen = list(dict.fromkeys(names or held))
    if not held and not waiting.intersection(names):
        raise UserError("Nothing is held.")
    if unknown := [name for name in chosen if name not in held and name not in waiting]:
        raise UserError(f"{unknown[0]} is not held. These are: {', '.join(held)}.")
    last.accepted = sorted({*last.accepted, *chosen} - {CATALOGUE})
    last.held = [each for each in last.held if each.name not in chosen]
    if CATALOGUE in chosen:
        last.entities["items"] = replace(last.entities["items"], inputs="")  # To be read again.
    _apply(config, last, f"accepted {', '.join(chosen)}", beam_flags, CATALOGUE in chosen)


def hold(config: Config, days: Sequence[str], reason: str) -> None:
    """Records that these days are held, until accepted or mended. The next run takes them out.

    Args:
        config: the project.
        days: dates such as "2024-01-05". Those that the data set lacks are passed over.
        reason: a sentence for the user.
    """
    last = _manifest(config)
    names = set(days) - {each.name for each in last.held}
    chosen = {day_name(day.number): day for day in last.days if day_name(day.number) in names}
    if len(chosen) == len(last.days):
        raise UserError("Holding these days would leave no event in the data set.")
    if chosen:
        last.held += [Held(name, (reason,), d.rows, d.rows_hash) for name, d in chosen.items()]
        last.accepted = [name for name in last.accepted if name not in chosen]
        last.unapplied = "days were held"
        last.write(Manifest.path(config.output))


def withdraw(
    config: Config,
    file: str | None = None,
    day: str | None = None,
    where: Sequence[str] = (),
    beam_flags: Sequence[str] = (),
) -> None:
    """Takes events out of the data set, until `undo`. Name one of `file`, `day` and `where`.

    Args:
        config: the project.
        file: a raw file, even a deleted one, as it was last read. Once mended, it is read again.
        day: a date such as "2024-01-05".
        where: conditions that an event must all meet, such as `item = sku7`. They also cover the
            files that arrive later.
        beam_flags: for the preprocessing job.
    """
    last, rule = _manifest(config), _rule(file, day, where)
    if file:
        path = _stored_path(file, last)
        chosen = [s for s in last.sources if s.path == path and s.is_used and s.segments]
        chosen = [s for s in chosen if s.is_current] or chosen[-1:]
        if not chosen:
            raise UserError(f"No event of {path} is in use.")
        last.sources = [replace(s, withdrawn=True) if s in chosen else s for s in last.sources]
    else:
        for text in rule.where:
            stored_column(Condition.parse(text).column, config.log)
        if day and not any(rule.day in map(day_name, source.totals) for source in last.sources):
            raise UserError(f"The event store has no event of {rule.day}.")
        if rule in last.withdrawals:
            raise UserError(f"The withdrawal is already in force: {rule}.")
        last.withdrawals.append(rule)
    _apply(config, last, f"withdrew {f'file {file}' if file else rule}", beam_flags)


def undo(
    config: Config,
    file: str | None = None,
    day: str | None = None,
    where: Sequence[str] = (),
    beam_flags: Sequence[str] = (),
) -> None:
    """Reverses `withdraw` with the same arguments.

    For a file that is not withdrawn, it brings back what its last correction superseded.
    """
    last, rule = _manifest(config), _rule(file, day, where)
    if file:
        last.sources = _brought_back(last.sources, _stored_path(file, last))
    elif rule in last.withdrawals:
        last.withdrawals.remove(rule)
    else:
        withdrawn = "; ".join(last.withdrawn) or "nothing"
        raise UserError(f"There is no withdrawal of {rule}. Withdrawn: {withdrawn}.")
    _apply(config, last, f"brought back {f'file {file}' if file else rule}", beam_flags)


def _brought_back(sources: list[Source], path: str) -> list[Source]:
    own = [source for source in sources if source.path == path and source.segments]
    if contents := [source.totals for source in own if source.withdrawn]:  # Copies come back too.
        return [replace(s, withdrawn=False) if s.totals in contents else s for s in sources]
    superseded = [source for source in own if source.state == "superseded"]
    chosen = [source for source in superseded if not source.settings][-1:]
    if not superseded:
        raise UserError(f"No event of {path} is withdrawn or superseded.")
    if not chosen:
        raise UserError(f"The superseded events of {path} were read with other `log` settings.")
    return [replace(s, state="earlier") if s in chosen else s for s in sources]


def _manifest(config: Config) -> Manifest:
    return Dataset.open(config.output).manifest


def _rule(file: str | None, day: str | None, where: Sequence[str]) -> Withdrawal:
    if sum(map(bool, (file, day, where))) != 1:
        raise UserError("Name exactly one of a file, a day and a `where` condition.")
    texts = [where] if isinstance(where, str) else where
    try:
        conditions = sorted(Condition.parse(text.strip()).text for text in texts)
    except ValueError as error:
        raise UserError(f"`where`: {error}") from None
    try:
        date = datetime.date.fromisoformat(str(day)).isoformat() if day else ""
    except ValueError:
        raise UserError(f"{day!r} is not a date such as 2024-01-31.") from None
    return Withdrawal(date, tuple(conditions))


def _stored_path(file: str, last: Manifest) -> str:
    """The file's path as it was read, or its last parts where those name one file."""
    paths = sorted({source.path for source in last.sources})
    found = [path for path in paths if path in (file, os.path.abspath(file))]
    found = found or [path for path in paths if path.endswith(f"/{file}")]
    if len(found) > 1:
        raise UserError(f"{len(found):,} files end in {file}, such as {found[0]}. Give its path.")
    if not found:
        raise UserError(f"No file {file} was ever read. The store has files such as {paths[-1]}.")
    return found[0]


def _apply(
    config: Config, amended: Manifest, what: str, flags: Sequence[str], catalogue: bool = False
) -> None:
    amended.unapplied = what
    preprocess(config, flags, read_log=False, amended=amended, accepts_catalogue=catalogue)
    change = _manifest(config).rows_used - amended.rows_used
    events = f"{abs(change):,} {'fewer' if change < 0 else 'more'} events"
    say(f"{what[0].upper()}{what[1:]}. The data set has {events}.")
