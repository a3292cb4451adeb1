"""Builds a signature's inputs from what a caller knows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from configs.errors import UserError
from towerline.recommender import arguments
from towerline.recommender.arguments import Id, Value
from towerline.recommender.pasts import Past
from transforms.storage.manifest import Manifest

if TYPE_CHECKING:
    from transforms.served import Served

Inputs = dict[str, list]
"""By input, one value or one list for each row."""
_NOT_FEATURES = {"user_id", "history", "history_events", "seed_item", "item_id"}


class Requests:
    def __init__(self, model: "Served", output: str | None) -> None:
        self._specs, self._texts = model.specs, _text_features(output)

    def past(self, name: str, items: Iterable[Id], events: Iterable[Id] | None) -> Past:
        """From the arguments `name` and `name_events`."""
        known = arguments.ids(name, items)
        if events is None:
            return Past(known, [""] * len(known))
        if "history_events" not in self._specs["embed_query"]:
            raise UserError("This model takes no event types, as `log.event` was not set.")
        types = arguments.ids(f"{name}_events", events)
        if len(types) != len(known):
            raise UserError(f"`{name}_events` needs one entry for each of `{name}`.")
        return Past(known, types)

    def situation(self, seed_item: Id | None, context: Mapping[str, Value] | None) -> Inputs:
        """One row of the inputs that say nothing of the user."""
        seed = arguments.one_id("seed_item", seed_item)
        if seed and "seed_item" not in self._specs["embed_query"]:
            raise UserError("This model takes no seed item, as `log.seed_item` was not set.")
        return {"seed_item": [seed]} | self.features("embed_query", context)

    def filters(self, k: int, exclude: Iterable[Id], require: Iterable[str]) -> Inputs:
        excluded = arguments.ids("exclude", exclude, ordered=False)
        return {"k": [k], "exclude": [excluded], "require": [arguments.conditions(require)]}

    def features(self, signature: str, given: Mapping[str, Value] | None) -> Inputs:
        if not isinstance(given, Mapping | None):
            raise UserError("Give features as a dict, such as {'device': 'tv'}.")
        specs = self._specs[signature]
        known = sorted(specs.keys() - _NOT_FEATURES)
        inputs = {}
        for name, value in (given or {}).items():
            if name not in known:
                raise UserError(f"The model has no feature {name!r}. It has: {known or 'none'}.")
            spec, is_text = specs[name], name in self._texts.get(signature, ())
            row = arguments.feature(name, value, spec.dtype.is_floating, is_text)
            if spec.shape.rank == 1 and len(row) != 1:
                raise UserError(f"{name!r} takes one value, and got {value!r}.")
            inputs[name] = row if spec.shape.rank == 1 else [row]
        return inputs


def batch(
    users: Sequence[str], pasts: Sequence[Past], shared: Inputs, name: str = "history"
) -> Inputs:
    """One row for each user, with their past as the input `name`, and one `shared` row for all."""
    own: Inputs = {
        "user_id": list(users),
        name: [past.items for past in pasts],
        f"{name}_events": [past.events for past in pasts],
    }
    return own | {key: row * len(users) for key, row in shared.items()}


def _text_features(output: str | None) -> dict[str, set[str]]:
    """Each signature's free-text features, which are not spelled as ids."""
    manifest = Manifest.latest(output) if output else None
    signatures = {"items": "embed_item", "context": "embed_query"}
    return {
        signatures[table]: {name for name, own in fitted.features.items() if own.type == "text"}
        for table, fitted in (manifest.features if manifest else {}).items()
        if table in signatures
    }
