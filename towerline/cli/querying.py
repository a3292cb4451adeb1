"""Subcommands that use what a run has built."""

import csv
import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal

from typer import Argument, Context, Exit, Option

import towerline
from configs.config import Config
from configs.errors import UserError
from towerline.cli.options import AsJson
from towerline.terminal import ranked, show, show_table
from transforms.runtime.progress import say

HowMany = Annotated[int, Option("--k", "-k", min=1, help="How many items.")]


def recommend(
    config: Config,
    user: Annotated[str, Option(help="Their stored past is the default history.")] = "",
    history: Annotated[str | None, Option(help="Item ids with commas, oldest first.")] = None,
    history_events: Annotated[
        str | None, Option(help="The type of each event of the history, with commas.")
    ] = None,
    recent: Annotated[str, Option(help="Item ids that came after the history.")] = "",
    seed_item: Annotated[str | None, Option(help="The item on screen.")] = None,
    context: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A context feature. May be repeated.")
    ] = None,
    exclude: Annotated[str, Option(help="Item ids with commas.")] = "",
    require: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="As in genres=Comedy or price<20. All must hold."),
    ] = None,
    k: HowMany = 10,
    explain: Annotated[
        bool, Option("--explain", help="Show the strongest signals and history items of each.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Recommend to a user, or from a history. With neither, show what is popular now."""
    values = _values(context or [])
    recommender = towerline.Recommender.load(config)
    if user and history is None and not recommender.history(user):
        say(f"User {user!r} has no stored history.")
    named = filter(None, [*_ids(history or ""), *_ids(recent), seed_item])
    if unknown := [item for item in named if not recommender.in_catalogue(item)]:
        say(f"Not in the catalogue: {', '.join(map(repr, unknown[:10]))}.")
    query: dict[str, Any] = {
        "user": user,
        "history": None if history is None else _ids(history),
        "history_events": None if history_events is None else _ids(history_events),
        "recent": _ids(recent),
        "seed_item": seed_item,
        "context": values,
    }
    found = recommender.recommend(**query, k=k, exclude=_ids(exclude), require=require or ())
    _show(found, as_json, [recommender.explain(each.item, **query) for each in found if explain])


def similar(
    config: Config,
    item: Annotated[str, Argument(help="An item's id.")],
    k: HowMany = 10,
    as_json: AsJson = False,
) -> None:
    """List items like this one. With labels, also what plain co-occurrence would list."""
    recommender = towerline.Recommender.load(config)
    if not recommender.in_catalogue(item):
        raise UserError(
            f"Item {item!r} is not in the served catalogue. Give its id, not its title."
        )
    _show(recommender.similar(item, k), as_json)
    if config.similar.labels and not as_json:
        from trainer.similar.lists import cooccurring

        show("By raw co-occurrence:")
        show_table(
            [
                {"#": rank, "Item": each.item, "Title": each.title, "Together": each.sessions}
                for rank, each in enumerate(cooccurring(config, item, k), 1)
            ]
        )


def batch(
    beam: Context,
    config: Config,
    to: Annotated[str, Option(help="The folder to write.")],
    format: Annotated[Literal["parquet", "csv"], Option(help="The files' format.")] = "parquet",
    k: Annotated[int | None, Option("--k", "-k", help="Items a user; by default index.k.")] = None,
) -> None:
    """Write every user's top k, as a Beam job."""
    print(*towerline.batch(config, to, format, k, beam.args), sep="\n")


def vectors(config: Config, to: Annotated[str, Option(help="The folder to write.")]) -> None:
    """Write item and user vectors as Parquet, for a vector database."""
    print(*towerline.vectors(config, to), sep="\n")


def serve(
    config: Config,
    host: Annotated[str, Option(help="No server asks who is calling.")] = "127.0.0.1",
    rest_port: Annotated[int, Option(help="The port for REST.")] = 8501,
    grpc_port: Annotated[int, Option(help="The port for gRPC.")] = 8500,
    server: Annotated[
        Literal["auto", "binary", "docker", "embedded"],
        Option(help="auto is the first of the others that can run here."),
    ] = "auto",
    image: Annotated[str | None, Option(help="A Docker image other than the stock one.")] = None,
) -> None:
    """Serve REST and gRPC: with TF Serving's binary, its Docker image, or in this process."""
    from towerline.serve import serve

    raise Exit(serve(config, host, rest_port, grpc_port, server, image))


def negatives(config: Config, to: Annotated[str, Option(help="The CSV to write.")]) -> None:
    """Write positives and balanced negatives as user,item,label."""
    towerline.negatives(config, to)


def label(
    beam: Context,
    config: Config,
    to: Annotated[str, Option(help="The CSV to write.")],
    seeds: Annotated[int, Option(min=1, help="How many items to ask about.")] = 50,
    candidates: Annotated[int, Option(min=1, help="Rows for each of them.")] = 10,
) -> None:
    """Write a sheet of item pairs for someone to judge."""
    rows = towerline.labelling_sheet(config, to, seeds, candidates, beam.args)
    say(
        f"Wrote {rows:,} pairs to {to}. Put 1 or 0 in the column `relevant`, "
        "and name the file as `similar.labels`."
    )


def _show(
    found: list["towerline.Recommendation"],
    as_json: bool,
    explanations: Sequence["towerline.Explanation"] = (),
) -> None:
    rows = list(map(asdict, found)) if as_json else ranked(found)
    for row, why in zip(rows, explanations, strict=False):
        if as_json:
            row |= {"signals": why.signals, "history": why.history}
        else:
            row |= {"Signals": _strongest(why.signals), "Because of": _strongest(why.history)}
    if as_json:
        print(json.dumps(rows))
    elif rows:
        show_table(rows)
    else:
        say("No item qualifies.")


def _strongest(causes: dict[str, float]) -> str:
    return ", ".join(f"{name} {rise:+.2f}" for name, rise in list(causes.items())[:3] if rise > 0)


def _ids(text: str) -> list[str]:
    """As a line of CSV, so that quotes protect an id that holds a comma."""
    return [cell for row in csv.reader(text.splitlines(), skipinitialspace=True) for cell in row]


def _values(pairs: list[str]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise UserError(f"--context {pair}: expected name=value, such as device=tv.")
        values.setdefault(name, []).append(value)
    return values


PANEL = "Use"
COMMANDS = (recommend, similar, batch, vectors, serve, negatives, label)
