"""Alpacon's push channel: sessions, their one-use WebSocket, and subscriptions."""

import asyncio
import contextlib
import time

from starlette.websockets import WebSocket, WebSocketDisconnect

from simulator.channel import Channel
from simulator.records import create_row
from simulator.web import Json, Refusal, Request, not_found, route
from simulator.world import World

SUBSCRIPTIONS = "events/subscriptions"
URL_LIFE_S = 60
TICK_S = 0.005


def _own(world: World, request: Request, channel: Channel | None) -> Channel:
    if channel is None or channel.owner != request.caller.id or channel.state == "deleted":
        raise not_found()
    return channel


@route("POST", "events/sessions/")
def open_session(world: World, request: Request) -> tuple[int, Json]:
    if status := world.variants.push_refused_with:
        raise Refusal(status, detail="Not found." if status == 404 else "The token lacks a scope.")
    channel = Channel(request.caller.id)
    world.channels[channel.id] = channel
    url = world.url.replace("http", "ws", 1) + channel.path
    return 201, {"id": channel.session_id, "channel_id": channel.id, "websocket_url": url}


@route("DELETE", "events/sessions/*/")
def close_session(world: World, request: Request, session_id: str) -> None:
    by_session = {channel.session_id: channel for channel in world.channels.values()}
    _own(world, request, by_session.get(session_id)).state = "deleted"


@route("POST", f"{SUBSCRIPTIONS}/")
def subscribe(world: World, request: Request) -> tuple[int, Json]:
    event_type, target = request.body.get("event_type"), request.body.get("target_id")
    if target == "":
        raise Refusal(400, "invalid_input")
    if channel := world.channels.get(request.body.get("channel", "")):
        if _own(world, request, channel).state != "connected":
            raise Refusal(400, "invalid_input")
        if event_type == "command_fin":
            channel.fins_since.setdefault(world.host(target).record["id"], time.time())
        elif event_type == "command_output":
            if target not in world.commands:
                raise not_found()
            channel.next_chunk.setdefault(target, world.commands[target].chunk_count(time.time()))
    return create_row(SUBSCRIPTIONS, world, request)


@route("DELETE", f"{SUBSCRIPTIONS}/*/")
def unsubscribe(world: World, request: Request, subscription_id: str) -> None:
    row = world.get(SUBSCRIPTIONS, subscription_id)
    if channel := world.channels.get(row["channel"]):
        _own(world, request, channel)
        channel.fins_since.pop(row.get("target_id", ""), None)
        channel.next_chunk.pop(row.get("target_id", ""), None)
    del world.tables[SUBSCRIPTIONS][subscription_id]


async def serve(world: World, socket: WebSocket) -> None:
    by_path = {channel.path: channel for channel in world.channels.values()}
    channel = by_path.get(socket.url.path)
    if (
        channel is None
        or channel.state != "new"
        or time.time() > channel.created_at + URL_LIFE_S
        or "authorization" in socket.headers
    ):
        return await socket.close()
    channel.state = "connected"
    await socket.accept()
    hung_up = asyncio.ensure_future(socket.receive())
    with contextlib.suppress(WebSocketDisconnect):
        while channel.state == "connected" and not hung_up.done():
            await _send_what_is_due(world, channel, socket)
            await asyncio.sleep(TICK_S)
        if not hung_up.done():
            await socket.close(1000 if channel.state == "deleted" else 1011)
    hung_up.cancel()
    if channel.state == "connected":
        channel.state = "disconnected"
    return None


async def _send_what_is_due(world: World, channel: Channel, socket: WebSocket) -> None:
    variants = world.variants
    for frame in list(channel.frames_due(world.commands, time.time() - variants.push_delay_s)):
        if variants.push_breaks and channel.state == "connected":
            channel.state = "disconnected"
        if channel.state != "connected":
            return
        for _ in range(variants.push_copies):
            await socket.send_json(frame)
            channel.frames_sent += 1
