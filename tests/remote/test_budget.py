import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from utils.errors import GatewayError
from utils.handler.budget import budgets_of, large_text

pytestmark = pytest.mark.anyio
MIB = 2**20


class Readers:
    """Calls that hold a text until they are cancelled. It stands in for their runtime too."""

    def __init__(self):
        self.tasks, self.started = [], []

    def call(self, user, patience_s=60):
        session = SimpleNamespace(runtime=self, identity=SimpleNamespace(user=user))
        return SimpleNamespace(session=session, left_with=lambda _: patience_s)

    async def read(self, user, mebibytes):
        async def hold():
            async with large_text(self.call(user), mebibytes * MIB):
                self.started.append(user)
                await asyncio.Event().wait()

        self.tasks.append(asyncio.create_task(hold()))
        await settle()

    async def end(self, *tasks):
        for task in tasks:
            task.cancel()
        await settle()


def held_bytes(runtime):
    return sum(budget.held_bytes for budget in budgets_of(runtime))


async def settle():
    for _ in range(5):
        await asyncio.sleep(0)


async def test_a_flood_leaves_room_for_others_and_users_take_turns():
    readers = Readers()
    for user in "aaabbc":
        await readers.read(user, 60)
    await readers.read("e", 1)
    assert readers.started == [*"abe"]
    await readers.end(readers.tasks[0])
    await readers.end(readers.tasks[1])
    assert readers.started == [*"abeac"]
    await readers.end(*readers.tasks)
    assert held_bytes(readers) == 0


async def test_a_wait_for_room_ends_with_the_calls_own():
    readers = Readers()
    await readers.read("a", 5000)  # over any share, so it runs alone
    with pytest.raises(GatewayError, match="fewer large files"):
        async with large_text(readers.call("a", 0), MIB):
            pass
    await readers.end(*readers.tasks)
    assert readers.started == ["a"] and held_bytes(readers) == 0


async def test_a_text_inside_another_does_not_wait_for_it():
    readers = Readers()
    call = readers.call("a", 0)
    async with large_text(call, 60 * MIB), large_text(call, 60 * MIB):
        assert held_bytes(readers) == 120 * MIB


async def test_inner_texts_are_bounded_too():
    readers = Readers()
    async with large_text(readers.call("a"), MIB):
        for _ in range(3):
            await readers.read("a", 60)
        assert readers.started == ["a"]
        await readers.end(*readers.tasks)


async def test_another_task_may_leave_the_block():
    readers = Readers()
    async with contextlib.AsyncExitStack() as held:
        await asyncio.create_task(held.enter_async_context(large_text(readers.call("a"), MIB)))
    assert held_bytes(readers) == 0
