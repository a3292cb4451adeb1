"""TF Serving's REST routes: predict, model status and metadata."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from functools import partial

from aiohttp import web
from google.protobuf.json_format import MessageToDict

from configs.errors import UserError
from towerline.serve import json_tensors
from towerline.serve.manager import Manager, NotFound
from towerline.serve.version import MAX_BYTES, Servable

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
_MODEL = "/v1/models/{name:[^/:]+}"
_LOCAL_HOST = re.compile(r"(localhost|[\d.]+|\[[\da-f:]+\])(:\d+)?", re.I)
_as_json = partial(MessageToDict, always_print_fields_with_no_presence=True)


def application(manager: Manager, workers: Executor, on_loopback: bool) -> web.Application:
    def version(request: web.Request) -> Servable:
        path = request.match_info
        number = int(path["number"]) if "number" in path else None
        return manager.find(path["name"], number, path.get("label"))

    async def predict(request: web.Request) -> web.Response:
        if (request.content_length or 0) > MAX_BYTES:  # Refused before any of it is read.
            raise web.HTTPRequestEntityTooLarge(MAX_BYTES, request.content_length or 0)
        body = await request.read()
        work = workers.submit(json_tensors.predict, version(request), body)
        return web.Response(body=await asyncio.wrap_future(work), content_type="application/json")

    async def status(request: web.Request) -> web.Response:
        return web.json_response(_as_json(version(request).status()))

    async def metadata(request: web.Request) -> web.Response:
        found = version(request)
        spec, signatures = (
            _as_json(part, preserving_proto_field_name=True)
            for part in (found.spec(), found.signatures())
        )
        return web.json_response({"model_spec": spec, "metadata": {"signature_def": signatures}})

    middlewares = [_json_errors, _local_names_only] if on_loopback else [_json_errors]
    app = web.Application(middlewares=middlewares, client_max_size=MAX_BYTES)
    for model in (
        _MODEL,
        _MODEL + r"/versions/{number:\d{1,18}}",
        _MODEL + "/labels/{label:[^/:]+}",
    ):
        app.router.add_post(f"{model}:predict", predict)
        app.router.add_get(model, status)
        app.router.add_get(f"{model}/metadata", metadata)
    return app


@web.middleware
async def _json_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except UserError as error:
        status, message = 404 if isinstance(error, NotFound) else 400, str(error)
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
        status, message = 400, f"Malformed request: {request.method} {request.path}"
    except web.RequestPayloadError:
        status, message = 400, "The body does not have the encoding that its headers name."
    except web.HTTPClientError as error:
        status, message = error.status, error.text or error.reason
    return web.json_response({"error": message}, status=status)


@web.middleware
async def _local_names_only(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Else a web page could point its own domain at 127.0.0.1, and read users' recommendations."""
    if not _LOCAL_HOST.fullmatch(request.headers.get("Host", "localhost")):
        raise web.HTTPForbidden(
            text="On loopback, the Host header must be localhost or an address."
        )
    return await handler(request)
