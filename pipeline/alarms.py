"""Exit code 3 for held data: once for each new hold, and for as long as the model lags.

A hold that rang on every run would hide the next one, so an old hold is only mentioned.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from configs.config import Config
from configs.errors import DataHeld, PublishRefused
from transforms.reading import day_of
from transforms.runtime.progress import say
from transforms.storage import files
from transforms.storage.events import Held
from transforms.storage.manifest import Manifest, day_name
from transforms.storage.records import Record

MOST_DAYS_BEHIND = 3
_CHOICES = "Mend the file, or decide with `towerline accept` or `towerline withdraw`."


class KnownHolds(Record):
    """Written as a command starts. It stays until one has reported the holds that came after."""

    runs: set[str]
    """Those whose checks had begun a hold."""

    @staticmethod
    def path(output: str) -> str:
        return files.join(output, "known-holds.json")

    def new_among(self, held: list[Held]) -> list[Held]:
        return [each for each in held if each.by_check and each.run not in self.runs]


@contextmanager
def raised(config: Config, lag: Callable[[Config], str | None]) -> Iterator[None]:
    """Ends a command's work with one error for a refusal, the new holds and the `lag`."""
    output = config.output
    known = KnownHolds.latest(output)
    if known is None:
        known = KnownHolds(runs={each.run for each in _held(output)})
        known.write(KnownHolds.path(output))
    refusal = None
    try:
        yield
    except PublishRefused as error:
        refusal = error
    except Exception:
        if not known.new_among(_held(output)):
            files.remove(KnownHolds.path(output))
        raise

    held, alarms = _held(output), [str(refusal)] if refusal else []
    if new := known.new_among(held):
        alarms.append(f"{' '.join(map(str, new))} All other data has gone on. {_CHOICES}")
    if old := [each.name for each in held if each not in new]:
        say(f"Still held: {', '.join(old)}. {_CHOICES}")
    if behind := lag(config):
        alarms.append(behind)
    files.remove(KnownHolds.path(output))
    if alarms:
        kind = PublishRefused if refusal else DataHeld
        raise kind("\n".join(alarms))


def lag(manifest: Manifest, what: str, newest: int, is_refused: bool = False) -> str | None:
    """A sentence, if holds or a refusal keep something too far behind the log.

    Args:
        manifest: of the data set.
        what: the sentence's subject.
        newest: the time of the newest event that it knows.
        is_refused: whether the gate has refused a model that knows the rest of the data set.
    """
    first, present = map(int, day_of([newest, manifest.present], manifest.timezone))
    held = {each.name for each in manifest.held}
    # A held day beyond the present is misdated, and is not where the log ends.
    missed = [day for day in range(first + 1, present + 1) if day_name(day) in held]
    last = max([first, *missed, *(day.number for day in manifest.days if is_refused)])
    if not manifest.timed or last - first <= MOST_DAYS_BEHIND:
        return None
    causes = ["days are held"] * bool(missed) + ["the gate refuses new models"] * is_refused
    return (
        f"{what} is {last - first:,} days behind the log, as {' and '.join(causes)}. "
        f"It ends on {day_name(first)}, and the log on {day_name(last)}."
    )


def data_set_lag(config: Config) -> str | None:
    """For a command that only preprocesses."""
    manifest = Manifest.latest(config.output)
    if manifest is None or not manifest.days:
        return None
    return lag(manifest, "The data set", manifest.days[-1].last_time)


def _held(output: str) -> list[Held]:
    manifest = Manifest.latest(output)
    return manifest.held if manifest else []
