"""Prints docs/api.md, the API reference, from the docstrings. `make docs` runs this."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from pkgutil import resolve_name

from docstring_parser import DocstringStyle, parse

import towerline

ELSEWHERE = (
    "towerline.demo.demo",
    "towerline.serve.serve",
    "towerline.simulate.simulate",
    "trainer.retrieval.Retrieval",
    "transforms.dataset.Dataset",
    "transforms.examples.parse",
)
WIDTH = 100
INTRODUCTION = """\
# API reference

`make docs` writes this page from the docstrings. Import `towerline` before you use `tf.keras` or
import TensorFlow Recommenders.

Where a function takes a `config`, that is the path of a YAML file, a dict, or what `load` returns.
[The config reference](config.md) lists its keys. A mistake in the config, the data or an argument
raises `UserError`.
"""


def reference() -> str:
    names = [
        *(f"towerline.{name}" for name in sorted(towerline.__all__, key=str.lower)),
        *ELSEWHERE,
    ]
    links = (f"[`{name.rpartition('.')[2]}`](#{name.replace('.', '').lower()})" for name in names)
    parts = [INTRODUCTION.strip(), " ·\n".join(links)]
    for name in names:
        parts += [f"## {name}", *entry(resolve_name(name))]
    return "\n\n".join(parts) + "\n"


def entry(thing: object) -> Iterator[str]:
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(thing))).body
    if isinstance(node, ast.FunctionDef):
        yield from (signature(node.name, node), *described(node))
        return
    methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
    for start in (each for each in methods if each.name == "__init__"):
        yield signature(node.name, start)
    yield from described(node)
    if fields := [each.target.id for each in node.body if isinstance(each, ast.AnnAssign)]:
        yield f"Fields: {', '.join(f'`{name}`' for name in fields if name[0] != '_')}."
    for method in methods:
        if not method.name.startswith("_") and ast.get_docstring(method):
            yield f"### {node.name}.{method.name}"
            is_property = any("property" in ast.unparse(each) for each in method.decorator_list)
            yield from [] if is_property else [signature(method.name, method)]
            yield from described(method)


def signature(name: str, function: ast.FunctionDef) -> str:
    """Names and defaults. The text says what each takes."""
    arguments = function.args
    arguments.args = [each for each in arguments.args if each.arg not in ("self", "cls")]
    for each in ast.walk(arguments):
        if isinstance(each, ast.arg):
            each.annotation = None
    line = f"{name}({ast.unparse(arguments)})"
    return code(textwrap.fill(line, WIDTH, subsequent_indent="    ", break_on_hyphens=False))


def described(node: ast.FunctionDef | ast.ClassDef) -> Iterator[str]:
    docstring = parse(ast.get_docstring(node) or "", DocstringStyle.GOOGLE)
    if docstring.description:
        yield docstring.description.strip()
    if docstring.params:
        rows = (f"| `{each.arg_name}` | {cell(each.description)} |" for each in docstring.params)
        yield "\n".join(["| Argument | Meaning |", "|---|---|", *rows])
    if docstring.returns:
        yield f"Returns: {docstring.returns.description}"
    yield from (f"Raises `{each.type_name}`: {each.description}" for each in docstring.raises)
    yield from (code(each.description) for each in docstring.examples)


def cell(text: str) -> str:
    return " ".join(text.split()).replace("|", r"\|")


def code(text: str) -> str:
    return f"```python\n{text}\n```"


if __name__ == "__main__":
    print(reference(), end="")
