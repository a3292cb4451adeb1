"""Predict requests and answers in JSON, by TF Serving's rules.

The row form has one object a row under `instances`, and is answered under `predictions`. The
columnar form has one whole tensor an input under `inputs`, and is answered under `outputs`.
"""

import base64
import json
import reprlib
from collections.abc import Collection
from typing import Any

import numpy as np
import orjson
import tensorflow as tf

from configs.errors import UserError
from towerline.serve.version import DEFAULT_SIGNATURE, MAX_RANK, MAX_VALUES, Servable, check_size


def predict(version: Servable, body: bytes) -> bytes:
    request = _parsed(body)
    signature = request.get("signature_name", "")
    if not isinstance(signature, str):
        raise UserError("`signature_name` must be a string.")
    specs = version.inputs(signature := signature or DEFAULT_SIGNATURE)
    if ("instances" in request) == ("inputs" in request):
        raise UserError("The body needs either `instances` or `inputs`, and not both.")
    by_row = "instances" in request
    columns = _of_rows(request["instances"], specs) if by_row else _named(request["inputs"], specs)
    inputs = {name: _array(name, columns[name], spec.dtype) for name, spec in specs.items()}
    return _answer(version.predict(signature, inputs), by_row)


def _parsed(body: bytes) -> dict[str, Any]:
    if body.count(b"[") + body.count(b"{") > MAX_VALUES:  # Each takes a hundred bytes, parsed.
        raise UserError(f"The body opens more brackets than the limit of {MAX_VALUES:,}.")
    try:
        request = json.loads(body)  # Like Serving, and unlike orjson, it takes NaN and Infinity.
    except (ValueError, RecursionError) as error:
        raise UserError(f"The body is not JSON: {error}.") from None
    if not isinstance(request, dict):
        raise UserError("The body must be a JSON object.")
    return request


def _of_rows(instances: Any, names: Collection[str]) -> dict[str, list]:
    if not isinstance(instances, list) or not instances:
        raise UserError("`instances` must be a list of at least one row.")
    check_size("instances", [len(instances)])
    if len({_is_object(row) for row in instances}) > 1:
        raise UserError("`instances` mixes objects with plain values.")
    rows = [_named(row, names) for row in instances]
    for row in rows:
        if len(row) > len(names):
            extra = next(name for name in row if name not in names)
            raise UserError(f"There is no input {reprlib.repr(extra)}. Send {sorted(names)}.")
    return {name: [row[name] for row in rows] for name in names}


def _named(value: Any, names: Collection[str]) -> dict[str, Any]:
    """A signature's only input may go without its name."""
    if not _is_object(value):
        if len(names) > 1:
            raise UserError(f"Expected an object with the inputs {sorted(names)}.")
        return dict.fromkeys(names, value)
    if missing := [f"`{name}`" for name in names if name not in value]:
        raise UserError(f"The request lacks {', '.join(missing)}. No input is optional.")
    return value


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) and not _is_base64(value)


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("b64"), str)


def _array(name: str, value: Any, dtype: tf.DType) -> np.ndarray:
    shape: list[int] = []
    values = [value]
    while values and isinstance(values[0], list) and len(shape) < MAX_RANK:
        shape.append(len(values[0]))
        check_size(name, shape)
        if not all(isinstance(each, list) and len(each) == shape[-1] for each in values):
            raise UserError(f"The lists of `{name}` must all have one length. Pad the short ones.")
        values = [each for part in values for each in part]
    convert = _bytes if dtype == tf.string else _float if dtype.is_floating else _integer
    try:
        return np.array([convert(each) for each in values], dtype.as_numpy_dtype).reshape(shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise UserError(f"`{name}` holds a wrong value: {error}.") from None


def _bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode()
    if _is_base64(value):
        return base64.b64decode(value["b64"] + "=" * (-len(value["b64"]) % 4), validate=True)
    raise TypeError(f"{reprlib.repr(value)} is not a string")


def _float(value: Any) -> float:
    if type(value) not in (int, float):  # Not `isinstance`, to which a bool is an int.
        raise TypeError(f"{reprlib.repr(value)} is not a number")
    return float(value)


def _integer(value: Any) -> int:
    if type(value) is not int:
        raise TypeError(f"{reprlib.repr(value)} is not an integer")
    return value


def _answer(outputs: dict[str, np.ndarray], by_row: bool) -> bytes:
    """A signature's only output goes without its name."""
    columns = {
        n: array.tolist() if array.dtype == object else array for n, array in outputs.items()
    }
    answer: Any = columns
    if len(columns) == 1:
        (answer,) = columns.values()
    elif by_row:
        answer = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
    key = "predictions" if by_row else "outputs"
    return orjson.dumps({key: answer}, default=bytes.decode, option=orjson.OPT_SERIALIZE_NUMPY)
