"""The servers themselves."""

from simulator.commands import new_command
from simulator.host import Host, Run
from simulator.web import Json, Refusal, Request, filtered, numbered_page, require, route
from simulator.world import World

BASE = "servers/servers/"
_DISRUPTIVE = ("restart_agent", "upgrade_agent", "reboot_system", "shutdown_system")


def matching_hosts(world: World, request: Request) -> list[Host]:
    variants = world.variants
    if variants.groups_takes_one_id and "," in request.query.get("groups", ""):
        raise Refusal(400, groups=["Enter a valid UUID."])
    works = {"name": variants.name_filter_works, "tag": variants.tag_filter_works}
    ignored = [name for name in works if not works[name]]
    records = filtered(request, [host.record for host in world.hosts.values()], *ignored)
    return [world.hosts[record["id"]] for record in records]


@route("GET", BASE)
def list_servers(world: World, request: Request) -> Json:
    return numbered_page(request, matching_hosts(world, request), lambda host: host.record)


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
    terminals = world.rows("websh/sessions")
    is_busy = any(row["server"]["id"] == server_id and not row["closed_at"] for row in terminals)
    if is_busy and request.body["action"] in _DISRUPTIVE and not request.body.get("force"):
        raise Refusal(409, "server_busy_with_user_work")
    command = new_command(world, world.host(server_id), request.body["action"])
    command.start(world, Run("Done.\n"))
    return 201, command.record


@route("POST", BASE + "*/*-rule/")
def apply_rule(world: World, request: Request, server_id: str, verb: str) -> Json:
    rule, record = (
        world.get("metrics/alert-rules", request.body.get("rule")),
        world.host(server_id).record,
    )
    others = [key for key in record.get("alert_rules", []) if key != rule["id"]]
    record["alert_rules"] = [*others, rule["id"]] if verb == "attach" else others
    return {"rules": record["alert_rules"]}


@route("POST", "servers/registration-methods/token-install/guide/")
def guide(world: World, request: Request) -> Json:
    key = world.get("servers/registration-tokens", request.body.get("token"))["key"]
    commands = [f"alpamon register --url {world.url} --token {key}"]
    return {"platform": request.body["platform"], "token_key": key, "commands": commands}
