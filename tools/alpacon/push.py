"""Alpacon's push channel. It only wakes the waiter and brings output early.

It is a hint and never the truth: a refused, silent, late or broken channel costs only time.
"""

import asyncio
import contextlib
import random
import time
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from utils.client.api import Api, accepted
from utils.client.bounded_json import parse
from utils.client.http import USER_AGENT
from utils.config.targets import is_private_channel
from utils.errors import ApiError, GatewayError
from utils.handler.call import Call
from utils.handler.runtime import Runtime
from utils.logs import log
from utils.shaping.rows import dig

IDLE_S = 300
MAX_SUBSCRIPTIONS = 500
MAX_FRAME_BYTES = 2**20
_REMEMBERED_ENDS = 2000
_KEPT_CHUNKS = 1000
_LONGEST_BACKOFF_S = 30
_REFUSAL_HOLDS_S = 3600
_CLOSING_S = 1.5
_IDLE_CHECK_S = 10

Topic = tuple[str, str]  # event type, target


@dataclass
class Signals:
    """What the channel has said about one command."""

    wake: asyncio.Event = field(default_factory=asyncio.Event)
    ended_at: float | None = None
    chunks: dict[int, str] = field(default_factory=dict)


class Channel:
    """One user's socket to one workspace, opened in the background and closed when idle."""

    def __init__(self, runtime: Runtime, api: Api) -> None:
        self._runtime, self.api = runtime, api
        self._task: asyncio.Task[None] | None = None
        self._channel_id: str | None = None
        self._asked: set[Topic] = set()
        self._active: set[Topic] = set()
        self._listeners: dict[str, list[Signals]] = {}
        self._ends: OrderedDict[str, float] = OrderedDict()
        self._used_at = time.monotonic()
        self._closed_until = 0.0
        self._backoff_s = 1.0
        self.has_delivered = False
        """Polling slows only for a channel that told of the last command's end."""

    @property
    def is_idle(self) -> bool:
        """Also shortly before its token expires, since closing it takes one that works."""
        expires_at = self.api.target.expires_at
        is_expiring = expires_at is not None and expires_at - time.time() < 2 * _IDLE_CHECK_S
        return is_expiring or time.monotonic() - self._used_at > IDLE_S

    @property
    def is_forgettable(self) -> bool:
        return self._task is None and self.is_idle and time.monotonic() > self._closed_until

    def covers(self, server_id: str | None) -> bool:
        return self.has_delivered and ("command_fin", server_id) in self._active

    def subscribe(self, event_type: str, target: str) -> None:
        """Returns at once. Nothing ever waits for the channel."""
        self._used_at = time.monotonic()
        topic = (event_type, target)
        if self._used_at < self._closed_until or topic in self._asked:
            return
        if len(self._asked) >= MAX_SUBSCRIPTIONS:
            return
        self._asked.add(topic)
        if self._task is None:
            self._task = asyncio.create_task(self._serve())
        elif self._channel_id:
            self._runtime.spawn(self._request(self._channel_id, topic), essential=False)

    @contextlib.contextmanager
    def listening(self, command_id: str, signals: Signals) -> Iterator[None]:
        if ended_at := self._ends.get(command_id):  # it can outrun the submit's own answer
            signals.ended_at = ended_at
            signals.wake.set()
        self._listeners.setdefault(command_id, []).append(signals)
        try:
            yield
        finally:
            self._used_at = time.monotonic()
            self._listeners[command_id].remove(signals)
            if not self._listeners[command_id]:
                del self._listeners[command_id]

    async def aclose(self) -> None:
        if task := self._task:
            task.cancel()
            await asyncio.wait([task])

    async def _request(self, channel_id: str, topic: Topic) -> None:
        body = {"channel": channel_id, "event_type": topic[0], "target_id": topic[1]}
        with contextlib.suppress(GatewayError):
            await self.api.post("events/subscriptions/", **body)
            if channel_id == self._channel_id:
                self._active.add(topic)

    async def _serve(self) -> None:
        opened_at, session_id = time.monotonic(), None
        try:
            session = accepted(await self.api.post("events/sessions/"))
            session_id = session["id"]
            await self._listen(str(session.get("websocket_url")), str(session.get("channel_id")))
        except Exception as error:  # its text may hold the URL, which is a secret
            log.debug("The push channel closed (%s).", type(error).__name__)
            self._back_off(error, time.monotonic() - opened_at)
        finally:
            self._channel_id, self.has_delivered = None, False
            self._active.clear()
            for signals in (signals for group in self._listeners.values() for signals in group):
                signals.wake.set()  # an end may have been missed
            if session_id:  # Alpacon prunes none by itself
                with contextlib.suppress(GatewayError, TimeoutError):
                    async with asyncio.timeout(_CLOSING_S):
                        await self.api.delete(f"events/sessions/{session_id}/")
            self._asked.clear()
            self._task = None

    def _back_off(self, error: Exception, lasted_s: float) -> None:
        is_final = isinstance(error, ApiError) and not error.transient and error.status != 401
        if lasted_s > _LONGEST_BACKOFF_S:
            self._backoff_s = 1
        delay = _REFUSAL_HOLDS_S if is_final else self._backoff_s * random.uniform(0.75, 1.25)
        self._closed_until = time.monotonic() + delay
        self._backoff_s = min(2 * self._backoff_s, _LONGEST_BACKOFF_S)

    async def _listen(self, url: str, channel_id: str) -> None:
        """Returns once the channel has been idle for long enough."""
        if not url.startswith("ws") or not is_private_channel(f"http{url[2:]}"):
            raise ApiError("The push channel's URL is not private.", status=400)
        async with await self._connect(url) as socket:
            self._channel_id = channel_id
            for topic in self._asked:
                self._runtime.spawn(self._request(channel_id, topic), essential=False)
            while self._listeners or not self.is_idle:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_CHECK_S):
                        self._take(await socket.recv(decode=False))

    async def _connect(self, url: str) -> Any:
        import httpx2
        from websockets.asyncio.client import connect
        from websockets.typing import Origin

        is_encrypted = url.startswith("wss:")
        # Loading certificates takes long enough to hold up the command that is being followed.
        tls = await asyncio.to_thread(httpx2.create_ssl_context) if is_encrypted else None
        return connect(
            url,
            origin=Origin(self.api.target.url),
            user_agent_header=USER_AGENT,
            ssl=tls,
            proxy=True if is_encrypted else None,  # plain text is for loopback, never a proxy
            max_size=MAX_FRAME_BYTES,
            close_timeout=0.2,
        )

    def _take(self, message: bytes) -> None:
        try:
            frame = parse(message)
        except (ValueError, GatewayError):
            return
        kind, payload = dig(frame, "event_type"), dig(frame, "payload")
        if kind == "command_fin" and isinstance(command_id := dig(payload, "id"), str):
            self._ends[command_id], self.has_delivered = time.monotonic(), True
            if len(self._ends) > _REMEMBERED_ENDS:
                self._ends.popitem(last=False)
            for signals in self._listeners.get(command_id, ()):
                signals.ended_at = signals.ended_at or time.monotonic()
                signals.wake.set()
        elif kind == "command_output":
            seq, content = dig(payload, "seq"), dig(payload, "content")
            for signals in self._listeners.get(str(dig(payload, "command_id")), ()):
                if (
                    type(seq) is int
                    and isinstance(content, str)
                    and len(signals.chunks) < _KEPT_CHUNKS
                ):
                    signals.chunks[seq] = content
                    signals.wake.set()


def channel_of(call: Call) -> Channel | None:
    """None under --read-only, since opening one takes writes."""
    session, target = call.session, call.api.target
    if session.view.read_only:
        return None
    # A signed-in user's token changes every few minutes, and their socket outlives it.
    credential = None if session.view.remote else target.token
    key = ("push", session.identity.user, target.url, credential)
    api = session.api(target, read_only=False, agent=call.api.agent)
    channel = session.runtime.shared.get(key)
    if not isinstance(channel, Channel):
        for other_key, other in list(session.runtime.shared.items()):
            if isinstance(other, Channel) and other.is_forgettable:
                del session.runtime.shared[other_key]
        channel = session.runtime.shared[key] = Channel(session.runtime, api)
    channel.api = api
    return channel
