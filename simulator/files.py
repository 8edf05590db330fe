"""WebFTP and its presigned storage. Objects live on disk, so any size is fine."""

import secrets
import time
from collections.abc import Callable
from functools import partial

from starlette.requests import Request as RawRequest
from starlette.responses import FileResponse, Response

from simulator import agent
from simulator.access import check_acl, gate
from simulator.command import Transfer
from simulator.commands import new_command
from simulator.host import Run
from simulator.web import Json, Refusal, Request, iso, not_found, require, route
from simulator.world import World


def _open(world: World, request: Request, direction: str, **fields: object) -> Transfer:
    require(request.body, "server", "path")
    host = world.host(request.body["server"])
    gate(world, request, "webftp")
    path = request.body["path"]
    check_acl(request, host, paths=[path] if isinstance(path, str) else path)
    asked = request.body | {"server": host.ref, "expires_at": iso(time.time() + 86_400)} | fields
    record = world.add(f"webftp/{direction}s", **asked)
    transfer = Transfer(record, host, world.storage / record["id"], secrets.token_hex(16))
    url = f"{world.url}/storage/{record['id']}?X-Amz-Signature={transfer.signature}"
    record[f"{direction}_url"] = url if world.variants.has_storage else None
    world.transfers[record["id"]] = transfer
    return transfer


def _find(world: World, transfer_id: str) -> Transfer:
    if transfer_id not in world.transfers:
        raise not_found()
    return world.transfers[transfer_id]


def _start(world: World, transfer: Transfer, verb: str, work: Callable[[], None]) -> None:
    command = transfer.command = new_command(
        world, transfer.host, f"{verb} {transfer.record['path']}"
    )
    command.work, transfer.record["command"] = work, command.id
    command.start(world, Run(seconds=world.variants.transfer_s))


def _deliver(world: World, transfer: Transfer) -> None:
    def work() -> None:
        agent.receive(transfer.host, transfer.record, transfer.blob)
        world.runs.append((transfer.host.name, f"deliver {transfer.record['id']}"))

    _start(world, transfer, "download", work)  # the verbs are the agent's own view


@route("POST", "webftp/uploads/")
def create_upload(world: World, request: Request) -> tuple[int, Json]:
    require(request.body, "name")
    return 201, _open(world, request, "upload").record


@route("POST", "webftp/uploads/bulk/")
def create_uploads(world: World, request: Request) -> tuple[int, list[Json]]:
    require(request.body, "names")
    return 201, [_open(world, request, "upload", name=n).record for n in request.body["names"]]


@route("GET", "webftp/uploads/*/upload/")
def trigger_upload(world: World, request: Request, transfer_id: str) -> Json:
    _deliver(world, _find(world, transfer_id))
    return {}


@route("POST", "webftp/uploads/bulk-upload/")
def trigger_uploads(world: World, request: Request) -> Json:
    for transfer_id in request.body["ids"]:
        _deliver(world, _find(world, transfer_id))
    return {}


@route("POST", "webftp/downloads/")
@route("POST", "webftp/downloads/bulk/")
def create_download(world: World, request: Request) -> tuple[int, Json]:
    transfer = _open(world, request, "download")
    work = partial(agent.hand_over, transfer.host, transfer.record, transfer.blob)
    _start(world, transfer, "upload", work)
    return 201, transfer.record


@route("GET", "webftp/*/*/status/")
def status(world: World, request: Request, direction: str, transfer_id: str) -> Json:
    transfer = _find(world, transfer_id)
    if transfer.command and transfer.succeeded is not None:
        return {"success": transfer.succeeded, "message": transfer.command.run.output or "Done."}
    if world.variants.in_progress_is_error:
        raise Refusal(422, "webftp_transfer_in_progress")
    return {"success": None, "message": ""}


async def storage(world: World, request: RawRequest) -> Response:
    transfer = world.transfers.get(request.url.path.removeprefix("/storage/"))
    signed = transfer and request.query_params.get("X-Amz-Signature") == transfer.signature
    if not transfer or not signed or "authorization" in request.headers:
        return Response("<Error>AccessDenied</Error>", 403)
    if request.method == "PUT":
        if "content-length" not in request.headers:
            return Response("<Error>MissingContentLength</Error>", 411)
        arriving = transfer.blob.with_suffix(".part")
        with arriving.open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        transfer.record["size"] = arriving.replace(transfer.blob).stat().st_size
        return Response()
    if not transfer.succeeded:
        return Response("<Error>NoSuchKey</Error>", 404)
    response = FileResponse(transfer.blob)
    response.chunk_size = 2**20
    return response
