"""`python -m pipeline CONFIG [Beam flags]`: preprocessing, as Dataflow is launched."""

import argparse

from configs.loading import load
from pipeline import alarms
from transforms.runtime.exits import plain_errors
from transforms.runtime.progress import say
from transforms.storage import temporary
from transforms.storage.lock import locked


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m pipeline",
        description="Turns the log into day shards. Flags that are not listed here go to Beam.",
        allow_abbrev=False,
    )
    parser.add_argument("config", help="the YAML config")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", dest="overrides")
    arguments, beam_flags = parser.parse_known_args()
    with plain_errors(), temporary.for_the_command():
        config = load(arguments.config, arguments.overrides)
        from pipeline.jobs.cooccurrence import count, count_neighbours
        from pipeline.preprocess.stage import preprocess
        from pipeline.preprocess.status import pending
        from transforms.cooccurrence.stored import StoredNeighbours

        with locked(config.output), alarms.raised(config, alarms.data_set_lag):
            reason = pending(config)
            say(f"Preprocessing: {reason}." if reason else "The data set is up to date.")
            preprocess(config, beam_flags)
            if pending(config):  # A dry run built nothing.
                return
            if not StoredNeighbours.latest(config.output):
                count_neighbours(config, beam_flags)
            if config.similar.labels:
                count(config, beam_flags)


if __name__ == "__main__":
    main()
