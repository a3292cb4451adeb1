"""Loads a version with the C++ loader that TF Serving calls, and runs one request on its Session.

It imports no Python package of TensorFlow's, ScaNN's or towerline's. Its arguments are the library,
the version, and JSON with the tensors to feed (lists of strings) and the one to fetch.
"""

import ctypes as c
import json
import sys

STRING, STRING_BYTES = 7, 24
library, folder, request = c.CDLL(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3])


def tf(name, *arguments, returns=c.c_void_p):
    function = getattr(library, f"TF_{name}")
    function.restype = returns
    result = function(*arguments)
    return c.c_void_p(result) if returns is c.c_void_p else result


class Output(c.Structure):
    _fields_ = (("operation", c.c_void_p), ("index", c.c_int))


def output(name):
    operation, index = name.split(":")
    return Output(tf("GraphOperationByName", graph, operation.encode()), int(index))


def cells(tensor):
    count = tf("TensorElementCount", tensor, returns=c.c_int64)
    return [c.c_void_p(tf("TensorData", tensor).value + n * STRING_BYTES) for n in range(count)]


def tensor(shape, strings):
    size = c.c_size_t(len(strings) * STRING_BYTES)
    made = tf("AllocateTensor", STRING, (c.c_int64 * len(shape))(*shape), len(shape), size)
    for cell, text in zip(cells(made), map(str.encode, strings), strict=True):
        tf("StringInit", cell)
        tf("StringCopy", cell, text, c.c_size_t(len(text)))
    return made


def check():
    if tf("GetCode", status, returns=c.c_int):
        sys.exit(tf("Message", status, returns=c.c_char_p).decode())


status, graph, tags = tf("NewStatus"), tf("NewGraph"), (c.c_char_p * 1)(b"serve")
options = tf("NewSessionOptions")
session = tf(
    "LoadSessionFromSavedModel", options, None, folder.encode(), tags, 1, graph, None, status
)
check()

feeds = request["feeds"]
inputs = (Output * len(feeds))(*map(output, feeds))
values = (c.c_void_p * len(feeds))(*(tensor(*feed) for feed in feeds.values()))
fetch, result = output(request["fetch"]), c.c_void_p()
fetched = (c.byref(fetch), c.byref(result), 1)
tf("SessionRun", session, None, inputs, values, len(feeds), *fetched, None, 0, None, status)
check()
texts = (
    c.string_at(tf("StringGetDataPointer", cell), tf("StringGetSize", cell, returns=c.c_size_t))
    for cell in cells(result)
)
print(json.dumps([text.decode() for text in texts]))
