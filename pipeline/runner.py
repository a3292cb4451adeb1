"""Runs a Beam job: in this process by default, or wherever the user's Beam flags say."""

import argparse
import inspect
import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from graphlib import TopologicalSorter
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import (
    DirectOptions,
    PipelineOptions,
    StandardOptions,
    _BeamArgumentParser,
)
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers
from apache_beam.transforms import userstate
from apache_beam.transforms.core import CallableWrapperDoFn

from configs.errors import UserError
from transforms.storage import temporary

# DirectRunner would download Prism. FnApiRunner's in-memory mode listens on no port, and runs its
# workers as threads, one a core: enough, since Arrow and NumPy release the GIL.
_DEFAULT_FLAGS = ("--runner=FnApiRunner", "--direct_num_workers=0", "--no_save_main_session")
_STEP_NOTE = " [while running '"
# A worker in another process reports its error as the text of a traceback.
_FROM_WORKER = re.compile(r"(?s)errors\.UserError: (.*?)(?= \[while running|\n\nDuring handling|$)")


class _Options(PipelineOptions):
    """Beam asks for a view many times for each step, and would parse every flag again each time."""

    def view_as(self, cls: type[PipelineOptions]) -> PipelineOptions:
        views = self.__dict__.setdefault("_views", {})
        if cls not in views:
            views[cls] = super().view_as(cls)
        return views[cls]


class LocalRunner(FnApiRunner):
    """Beam's local runner, with one fault and one cost taken out."""

    def create_stages(self, pipeline_proto: Any) -> tuple[Any, list[Any]]:
        """Beam can sort a stage that reads a collection before the one that writes it.

        Where that collection is also a side input, the side input then arrives empty.
        """
        context, stages = super().create_stages(pipeline_proto)
        by_name = {stage.name: stage for stage in stages}
        after = {s.name: [e.name for e in s.must_follow if e.name in by_name] for s in stages}
        return context, [by_name[name] for name in TopologicalSorter(after).static_order()]

    def run_stages(self, stage_context: Any, stages: list[Any]) -> Any:
        """Without the cache of side inputs, which weighs each of their Python objects."""
        size, worker_handlers.STATE_CACHE_SIZE_MB = worker_handlers.STATE_CACHE_SIZE_MB, 0
        try:
            return super().run_stages(stage_context, stages)
        finally:
            worker_handlers.STATE_CACHE_SIZE_MB = size


@contextmanager
def beam_job(flags: Sequence[str] = ()) -> Iterator[beam.Pipeline]:
    """A pipeline to build inside the block. It runs to its end when the block is left."""
    check_flags(flags)
    try:
        options = _Options([*_DEFAULT_FLAGS, *flags])
        is_local = options.view_as(StandardOptions).runner.lower() in ("fnapirunner", "fnapi")
        pipeline = beam.Pipeline(LocalRunner() if is_local else None, options)
    except ValueError as error:
        raise UserError(f"Beam refused its flags: {error}") from None
    os.rmdir(pipeline.local_tempdir)  # Beam's own would outlast a kill, or a job that never ran.
    try:
        with temporary.folder() as pipeline.local_tempdir, pipeline:
            yield pipeline
    except UserError as error:
        raise UserError(str(error).split(_STEP_NOTE)[0]) from None
    except Exception as error:
        if found := _FROM_WORKER.findall(str(error)):
            raise UserError(found[-1].strip()) from None
        raise


def is_distributed(pipeline: beam.Pipeline) -> bool:
    """Whether the workers are other processes, so that the runner shuffles between them."""
    mode = pipeline.options.view_as(DirectOptions).direct_running_mode
    return not isinstance(pipeline.runner, LocalRunner) or mode == "multi_processing"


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


def _state_and_timers(dofn: beam.DoFn, search: Any = userstate.get_dofn_specs) -> Any:
    """Beam searches the signatures of a step's 30 methods for these, eight times for each step.

    That is half the time of a small job. It never finds any where the step is a plain function.
    """
    is_plain = type(dofn) is CallableWrapperDoFn and inspect.isfunction(dofn.process)
    return (set(), set()) if is_plain else search(dofn)


def _is_not_about_threads(record: logging.LogRecord) -> bool:
    return "direct_num_workers is not equal to 1" not in record.getMessage()


userstate.get_dofn_specs = _state_and_timers  # type: ignore[assignment]
# Beam advises the modes that listen on all interfaces, and logs each error that it also raises.
logging.getLogger("apache_beam.runners.portability.fn_api_runner.fn_runner").addFilter(
    _is_not_about_threads
)
logging.getLogger("apache_beam.runners.common").addFilter(lambda record: not record.exc_info)
