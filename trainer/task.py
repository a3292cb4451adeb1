"""`python -m trainer.task CONFIG`: the training stage, as Vertex AI launches it on each machine."""

from contextlib import nullcontext
from typing import Annotated

import typer

from configs.loading import load
from trainer import status
from transforms.exits import plain_errors
from transforms.lock import locked
from transforms.progress import say


def main(
    config: str,
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")] = None,
) -> None:
    """Trains on the data set in CONFIG's output, alone or as the part that TF_CONFIG names."""
    with plain_errors():
        loaded = load(config, overrides or ())
        from trainer.distribution import cluster
        from trainer.training import train

        with locked(loaded.output) if cluster().is_chief else nullcontext():
            if status.pending(loaded):
                train(loaded)
            else:
                say("The model is up to date.")


if __name__ == "__main__":
    typer.run(main)
