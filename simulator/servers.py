"""The servers themselves."""

from simulator.commands import new_command
from simulator.shell import Run
from simulator.web import Json, Refusal, Request, filtered, numbered_page, require, route
from simulator.world import World

BASE = "servers/servers/"


@route("GET", BASE)
def list_servers(world: World, request: Request) -> Json:
    ignored = () if world.variants.name_filter_works else ("name",)
    records = [host.record for host in world.hosts.values()]
    return numbered_page(request, filtered(request, records, *ignored))


@route("GET", BASE + "*/")
def read_server(world: World, request: Request, server_id: str) -> Json:
    return world.host(server_id).record


@route("PATCH", BASE + "*/")
def change_server(world: World, request: Request, server_id: str) -> Json:
    world.host(server_id).record.update(request.body)
    return world.host(server_id).record


@route("DELETE", BASE + "*/")
def unregister(world: World, request: Request, server_id: str) -> None:
    if world.host(server_id).record["is_connected"] and request.query.get("auto") != "true":
        raise Refusal(400, "server_cannot_be_deleted")
    del world.hosts[server_id.lower()]


@route("POST", BASE + "*/star/")
def star(world: World, request: Request, server_id: str) -> Json:
    world.host(server_id).record["starred"] = request.body["status"]
    return {"status": request.body["status"]}


@route("POST", BASE + "*/actions/")
def act(world: World, request: Request, server_id: str) -> tuple[int, Json]:
    require(request.body, "action")
    command = new_command(world, world.host(server_id), request.body["action"])
    command.start(world, Run("Done.\n"))
    return 201, command.record


@route("POST", BASE + "*/*-rule/")
def apply_rule(world: World, request: Request, server_id: str, verb: str) -> Json:
    rule, record = (
        world.get("metrics/alert-rules", request.body.get("rule")),
        world.host(server_id).record,
    )
    others = [each for each in record.get("alert_rules", []) if each != rule["id"]]
    record["alert_rules"] = others + [rule["id"]] * (verb == "attach")
    return {"rules": record["alert_rules"]}


@route("POST", "servers/registration-methods/token-install/guide/")
def guide(world: World, request: Request) -> Json:
    key = world.get("servers/registration-tokens", request.body.get("token"))["key"]
    commands = [f"alpamon register --url {world.url} --token {key}"]
    return {"platform": request.body["platform"], "token_key": key, "commands": commands}
