"""AsyncRoom."""

import asyncio
import shutil
import socket
import subprocess
import sys
import threading
import time

import pytest
from support import ROOT, bodies, eventually, id_at, place
from web import SECRET, Served

from agenvo import AsyncRoom, InputError, Room, StoreError, tokens
from agenvo.aio import bell as bells


async def gathered(hearing):
    return [message async for message in hearing]


async def until_waiting(room, count=1):
    def waiters():
        bell = bells._bells.get(room.sync.access)
        return bell and bell.hub.version and sum(map(len, list(bell._waiters.values()))) >= count

    await asyncio.to_thread(eventually, waiters)


def test_says_and_hears_as_the_room_does(anywhere):
    async def main():
        room = AsyncRoom(anywhere)
        root = await room.say("a", "root", to="b")
        await asyncio.gather(*(room.say("c", f"chat {number}") for number in range(3)))
        await room.say("b", "answer", reply_to=root.id[-8:])
        cases = [{}, {"limit": 2}, {"last": 1}, {"for_me": True}, {"thread": root.id, "all": True}]
        for filters in [*cases, {"before": root.id}, {"id": root.id}, {"wait": 5, "grep": "ROOT"}]:
            assert await gathered(room.hear("b", **filters)) == list(room.sync.hear("b", **filters))
        assert await gathered(room.hear("b", wait=0.1, grep="none")) == []
        thread = asyncio.ensure_future(
            gathered(room.hear("b", thread=root.id, follow=True, limit=2))
        )
        plain = asyncio.ensure_future(gathered(room.hear("b", wait=20, grep="later")))
        await until_waiting(room, 2)
        await room.say("a", "aside")
        await room.say("a", "later", reply_to=root.id)
        assert bodies(await thread) == ["root", "later"] and bodies(await plain) == ["later"]
        assert await room.who() == room.sync.who()
        with pytest.raises(InputError):
            await gathered(room.hear("b", "last"))

    asyncio.run(main())


@pytest.mark.parametrize("kind", ["room", "address"])
@pytest.mark.long
def test_thousand_waiters_need_no_thread_each(request, kind):
    location = request.getfixturevalue(kind)

    async def main():
        room, before = AsyncRoom(location), threading.active_count()
        waiters = [asyncio.ensure_future(gathered(room.hear(str(n), wait=60))) for n in range(1000)]
        await until_waiting(room, 1000)
        assert threading.active_count() - before < 100
        said = await room.say("a", "to all")
        assert await asyncio.wait_for(asyncio.gather(*waiters), 20) == [[said]] * 1000

    asyncio.run(main())


@pytest.mark.parametrize("kind", ["room", "address"])
def test_cancelling_at_any_moment_loses_nothing(request, room, kind):
    location, said = request.getfixturevalue(kind), []
    writer = threading.Thread(
        target=lambda: said.extend(Room(room).say("a", "x") for _ in range(200))
    )

    async def main():
        hearing, heard, cancelled = AsyncRoom(location).hear("b", follow=True), [], 0
        deadline = time.monotonic() + 30
        while len(heard) < 200:
            assert time.monotonic() < deadline
            step = asyncio.ensure_future(hearing.__anext__())
            await asyncio.sleep(cancelled % 4 * 0.0003)
            step.cancel()
            try:
                heard.append(await step)
            except asyncio.CancelledError:
                cancelled += 1
        assert cancelled
        return heard

    writer.start()
    heard = asyncio.run(main())
    writer.join()
    assert heard == said


def test_cancelled_wait_ends_at_once_and_the_watch_soon_after(room, monkeypatch):
    monkeypatch.setattr(bells, "_LINGER_SECONDS", 0.2)

    async def main(opened):
        waiter = asyncio.ensure_future(gathered(opened.hear("b", wait=60)))
        await until_waiting(opened)
        await asyncio.sleep(0.4)
        assert opened.sync.access in bells._bells
        waiter.cancel()
        await asyncio.sleep(0)
        assert waiter.cancelled()

    opened = AsyncRoom(room)
    for _ in range(2):  # each in a loop of its own
        asyncio.run(main(opened))
        eventually(lambda: opened.sync.access not in bells._bells)


def test_waiter_is_told_of_damage_and_follows_a_room_that_is_made_anew(room):
    async def main():
        warnings = []
        place(room, "ahead", id_at(600))
        opened = AsyncRoom(room, warn=warnings.append)
        waiter = asyncio.ensure_future(gathered(opened.hear("b", follow=True, limit=2)))
        await until_waiting(opened)
        place(room, message_id=id_at(601), data=b"junk")
        await asyncio.to_thread(eventually, lambda: warnings)
        shutil.rmtree(room)
        await opened.say("a", "anew")
        assert bodies(await asyncio.wait_for(waiter, 20)) == ["ahead", "anew"]
        assert "skipped" in warnings[0]

    asyncio.run(main())


def test_waiter_rides_out_a_restart_and_ends_when_its_token_is_revoked(room):
    async def main():
        with Served(room, token=SECRET) as server:
            warnings = []
            opened = AsyncRoom(server.address, token=SECRET, warn=warnings.append)
            hearing = opened.hear("b", follow=True)
            waiter = asyncio.ensure_future(hearing.__anext__())
            await until_waiting(opened)
        await asyncio.to_thread(eventually, lambda: warnings)
        Room(room).say("a", "meanwhile")
        with Served(room, server.port, SECRET):
            assert (await asyncio.wait_for(waiter, 20)).body == "meanwhile"
        with Served(room, server.port, "another"), pytest.raises(StoreError, match="token"):
            await asyncio.wait_for(hearing.__anext__(), 20)

    asyncio.run(main())


def test_hearing_that_has_failed_does_not_end_as_if_nothing_were_new(address):
    async def main():
        hearing = AsyncRoom(address, token="wrong").hear("b")
        for _ in range(2):
            with pytest.raises(StoreError, match="token is wrong"):
                await gathered(hearing)

    asyncio.run(main())


def test_importing_agenvo_loads_no_asyncio():
    code = "import sys, agenvo; agenvo.Room('x'); assert 'asyncio' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_server_that_hangs_holds_up_no_other_room_and_not_the_end(room):
    async def main(address):
        hung = AsyncRoom(address, token=SECRET)
        steps = [asyncio.ensure_future(hung.hear("b").__anext__()) for _ in range(40)]
        await asyncio.sleep(0.2)
        await asyncio.wait_for(AsyncRoom(room).say("a", "elsewhere"), 5)
        assert all(step.cancel() for step in steps)

    with socket.create_server(("127.0.0.1", 0)) as deaf:
        asyncio.run(main(f"http://127.0.0.1:{deaf.getsockname()[1]}"))


@pytest.mark.long
def test_token_that_expires_does_not_hear_on_through_anothers_watcher(address):
    async def main():
        lasting = AsyncRoom(address)
        other = asyncio.ensure_future(lasting.hear("a", follow=True).__anext__())
        await until_waiting(lasting)
        token = tokens.derive(SECRET, tokens.Grant("b", int(time.time()) + 2))
        with pytest.raises(StoreError, match="expired"):
            await asyncio.wait_for(
                gathered(AsyncRoom(address, token=token).hear("b", follow=True)), 9
            )
        assert other.cancel()

    asyncio.run(main())
