"""Runs a Beam job: in this process by default, or wherever the user's Beam flags say."""

import argparse
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from configs.errors import UserError

# DirectRunner would download Prism. FnApiRunner's in-memory mode listens on no port, and runs its
# workers as threads, one a core: enough, since Arrow and NumPy release the GIL.
_DEFAULT_FLAGS = ("--runner=FnApiRunner", "--direct_num_workers=0", "--no_save_main_session")
_STEP_NOTE = " [while running '"


@contextmanager
def beam_job(flags: Sequence[str] = ()) -> Iterator[beam.Pipeline]:
    """A pipeline to build inside the block. It runs to its end when the block is left."""
    check_flags(flags)
    try:
        pipeline = beam.Pipeline(options=PipelineOptions([*_DEFAULT_FLAGS, *flags]))
    except ValueError as error:
        raise UserError(f"Beam refused its flags: {error}") from None
    try:
        with pipeline:
            yield pipeline
    except UserError as error:
        raise UserError(str(error).split(_STEP_NOTE)[0]) from None


def check_flags(flags: Sequence[str]) -> None:
    """Beam drops the flags that it does not know, so a misspelt --runner would run locally."""
    if not flags:
        return
    parser = _BeamArgumentParser(allow_abbrev=False, exit_on_error=False, add_help=False)
    for options in {str(each): each for each in PipelineOptions.__subclasses__()}.values():
        options._add_argparse_args(parser)
    try:
        unknown = parser.parse_known_args(flags)[1]
    except argparse.ArgumentError as error:
        raise UserError(f"Beam refused its flags: {error}") from None
    if unknown:
        raise UserError(
            f"Neither this command nor Beam understands {' '.join(unknown)}. "
            "See --help, and Beam's list of pipeline options."
        )


def _is_not_about_threads(record: logging.LogRecord) -> bool:
    return "direct_num_workers is not equal to 1" not in record.getMessage()


# Beam advises the modes that listen on all interfaces, and logs each error that it also raises.
logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(
    _is_not_about_threads
)
logging.getLogger("apache_beam.runners.common").addFilter(lambda record: not record.exc_info)
