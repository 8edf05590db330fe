"""WebFTP and its presigned storage. Objects live on disk, so any size is fine."""

import posixpath
import secrets
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path

from starlette.requests import Request as RawRequest
from starlette.responses import FileResponse, Response

from simulator.access import gate
from simulator.commands import new_command
from simulator.shell import Run, files_of
from simulator.web import Json, Refusal, Request, iso, not_found, require, route
from simulator.world import Host, World


@dataclass
class Transfer:
    record: Json
    host: Host
    blob: Path
    signature: str
    done_at: float | None = None
    problem: str = ""


def _open(world: World, request: Request, direction: str, **fields: object) -> Transfer:
    require(request.body, "server", "path")
    host = world.host(request.body["server"])
    gate(world, request, "webftp")
    given = request.body | {"server": host.ref, "expires_at": iso(time.time() + 86_400)} | fields
    record = world.add(f"webftp/{direction}s", **given)
    transfer = Transfer(record, host, world.storage / record["id"], secrets.token_hex(16))
    url = f"{world.url}/storage/{record['id']}?X-Amz-Signature={transfer.signature}"
    record[f"{direction}_url"] = url if world.variants.has_storage else None
    world.transfers[record["id"]] = transfer
    return transfer


def _find(world: World, transfer_id: str) -> Transfer:
    if transfer_id not in world.transfers:
        raise not_found()
    return world.transfers[transfer_id]


def _finish(world: World, transfer: Transfer, problem: str) -> None:
    offline = not transfer.host.record["is_connected"]
    transfer.problem = "The server is not connected." if offline else problem
    transfer.done_at = time.time() + world.variants.transfer_s


def _deliver(world: World, transfer: Transfer) -> None:
    record, path = transfer.record, transfer.record["path"]
    if not transfer.blob.exists():
        return _finish(world, transfer, "The file is not in storage.")
    arriving: dict[str, bytes | Path] = {path + record["name"] * path.endswith("/"): transfer.blob}
    if record.get("allow_unzip"):
        with zipfile.ZipFile(transfer.blob) as packed:
            arriving = {path + n: packed.read(n) for n in packed.namelist() if not n.endswith("/")}
    taken = [] if record.get("allow_overwrite") else [*arriving.keys() & files_of(transfer.host)]
    _finish(world, transfer, f"{taken[0]} already exists." if taken else "")
    if not transfer.problem:
        transfer.host.files |= arriving
        world.runs.append((transfer.host.record["name"], f"deliver {record['id']}"))
    return None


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


def _stage(transfer: Transfer) -> str:
    """Copy what was asked for into storage. Returns the problem, if there is one."""
    asked, files = transfer.record["path"], files_of(transfer.host)
    if isinstance(asked, str) and transfer.record.get("resource_type") != "folder":
        if (content := files.get(asked)) is None:
            return f"open {asked}: no such file or directory"
        if isinstance(content, Path):
            transfer.blob = content
        else:
            transfer.blob.write_bytes(content)
        return ""
    roots = [path.rstrip("/") for path in ([asked] if isinstance(asked, str) else asked)]
    found = [path for path in files for root in roots if f"{path}/".startswith(f"{root}/")]
    with zipfile.ZipFile(transfer.blob, "w") as packed:
        for path in found:
            name, content = posixpath.relpath(path, posixpath.dirname(roots[0]) or "/"), files[path]
            packed.writestr(name, content.read_bytes() if isinstance(content, Path) else content)
    return "" if found else f"open {roots[0]}: no such file or directory"


@route("POST", "webftp/downloads/")
@route("POST", "webftp/downloads/bulk/")
def create_download(world: World, request: Request) -> tuple[int, Json]:
    transfer = _open(world, request, "download")
    _finish(world, transfer, _stage(transfer))
    command = new_command(world, transfer.host, f"upload {transfer.record['path']}")
    command.start(
        world, Run(transfer.problem, bool(transfer.problem) * 1, world.variants.transfer_s)
    )
    transfer.record["command"] = command.record["id"]
    return 201, transfer.record


@route("GET", "webftp/*/*/status/")
def status(world: World, request: Request, direction: str, transfer_id: str) -> Json:
    transfer = _find(world, transfer_id)
    if transfer.done_at is not None and time.time() >= transfer.done_at:
        return {"success": not transfer.problem, "message": transfer.problem or "Done."}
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
    if transfer.problem or transfer.done_at is None or time.time() < transfer.done_at:
        return Response("<Error>NoSuchKey</Error>", 404)
    response = FileResponse(transfer.blob)
    response.chunk_size = 2**20
    return response
