"""`python -m trainer.task CONFIG`: the training stage, as Vertex AI launches it on each machine."""

from contextlib import nullcontext
from typing import Annotated

import typer

from configs.loading import load
from trainer.status import training_pending
from transforms.runtime.exits import plain_errors
from transforms.runtime.progress import say
from transforms.storage import temporary
from transforms.storage.lock import locked


def main(
    config: str,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")] = None,
) -> None:
    """Trains on the data set in CONFIG's output, alone or as the part that TF_CONFIG names."""
    with plain_errors(), temporary.for_the_command():
        loaded = load(config, overrides or ())
        from trainer.training.distribution import cluster
        from trainer.training.stage import train

        with locked(loaded.output) if cluster().is_chief else nullcontext():
            if training_pending(loaded):
                train(loaded)
            else:
                say("The model is up to date.")


if __name__ == "__main__":
    typer.run(main)
