"""YAML whose values stay as they were typed, so that the schema alone decides their types.

Ordinary YAML reads a column named `no` as false, and the event type `010` as the number 8.
"""

from typing import Any, ClassVar

import yaml

from configs.errors import UserError

MAX_VALUES = 100_000  # With aliases expanded: a few lines of them can stand for billions.
_KEPT_TAGS = ("tag:yaml.org,2002:null", "tag:yaml.org,2002:merge")


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, list[Any]]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag in _KEPT_TAGS]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def parse(text: str, source: str) -> Any:
    """Nested dicts and lists of strings and None. `source` names the text in errors."""
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root, source)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(
            f"{source}{line}: not valid YAML ({error.problem}). Indent with spaces, "
            'and quote values that start with a symbol, as in path: "*.csv".'
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError):
        raise UserError(f"{source} is not a YAML config.") from None


def _check(root: yaml.Node, source: str) -> None:
    """Refuses a key given twice, of which YAML would drop one, and runaway aliases."""
    waiting, count = [root], 1
    while waiting:
        node = waiting.pop()
        children = node.value if isinstance(node, yaml.CollectionNode) else []
        count += len(children)
        if count > MAX_VALUES:
            raise UserError(f"{source} holds over {MAX_VALUES:,} values. Use fewer aliases.")
        if not isinstance(node, yaml.MappingNode):
            waiting += children
            continue
        seen = set()
        for key, value in children:
            where = f"{source}, line {key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise UserError(f"{where}: a key must be a plain name.")
            if key.value in seen:
                raise UserError(f"{where}: `{key.value}` is given twice. Keep one.")
            seen.add(key.value)
            waiting.append(value)
