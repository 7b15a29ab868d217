"""TF Serving's REST routes: status, metadata and predict."""

import asyncio

import grpc
from aiohttp import web
from aiohttp.typedefs import Handler
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest
from tensorflow_serving.apis.model_pb2 import ModelSpec

from rankloom.serving.protocol import MAX_REQUEST_BYTES, ServingError, invalid, too_large
from rankloom.serving.server.rest_json import parse_body, read_inputs, write_outputs
from rankloom.serving.server.service import METADATA_FIELD, Service, run_signature
from rankloom.serving.session import DEFAULT_SIGNATURE

_HTTP_STATUS = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.FAILED_PRECONDITION: 400,
    grpc.StatusCode.OUT_OF_RANGE: 400,
    grpc.StatusCode.NOT_FOUND: 404,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 413,
    grpc.StatusCode.UNIMPLEMENTED: 501,
}


def make_rest_app(service: Service) -> web.Application:
    async def status(request: web.Request) -> web.Response:
        reply = service.status(GetModelStatusRequest(model_spec=_model_spec(request)))
        return web.json_response(_as_json(reply))

    async def metadata(request: web.Request) -> web.Response:
        spec = _model_spec(request)
        reply = service.metadata(
            GetModelMetadataRequest(model_spec=spec, metadata_field=[METADATA_FIELD])
        )
        signatures = SignatureDefMap.FromString(reply.metadata[METADATA_FIELD].value)
        return web.json_response(
            {
                "model_spec": _as_json(reply.model_spec),
                "metadata": {METADATA_FIELD: _as_json(signatures)},
            }
        )

    async def predict(request: web.Request) -> web.Response:
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            raise too_large()
        try:
            body = await request.read()
        except web.HTTPRequestEntityTooLarge:
            raise too_large() from None
        reply = await asyncio.to_thread(_predict, service, _model_spec(request), body)
        return web.Response(body=reply, content_type="application/json")

    async def malformed(request: web.Request) -> web.Response:
        raise invalid(f"Malformed request: {request.method} {request.path}")

    app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[_errors_as_json])
    for choice in ("", "/versions/{version:[0-9]{1,18}}", "/labels/{label:[^/:]+}"):
        path = "/v1/models/{name:[^/:]+}" + choice
        app.router.add_post(f"{path}:predict", predict)
        app.router.add_get(path, status)
        app.router.add_get(f"{path}/metadata", metadata)
    app.router.add_route("*", "/v1/{other:.*}", malformed)
    return app


def _predict(service: Service, spec: ModelSpec, body: bytes) -> bytes:
    document = parse_body(body)
    name = document.get("signature_name") or DEFAULT_SIGNATURE
    with service.use(spec) as servable:
        if name not in servable.model.signatures:
            raise invalid(f'Serving signature name: "{name}" not found in signature def')
        inputs = read_inputs(document, servable.model.signatures[name])
        outputs = run_signature(servable.model, name, inputs)
    return write_outputs(outputs, as_rows="instances" in document)


def _model_spec(request: web.Request) -> ModelSpec:
    parts = request.match_info
    spec = ModelSpec(name=parts["name"], version_label=parts.get("label"))
    if "version" in parts:
        spec.version.value = int(parts["version"])
    return spec


def _as_json(message: Message) -> dict[str, object]:
    return MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ServingError as error:
        return web.json_response({"error": error.message}, status=_HTTP_STATUS.get(error.code, 500))
