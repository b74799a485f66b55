import asyncio
import json
import os
import random
import re

import pytest
from sessions import delivered, state_of
from support import (
    COMMAND,
    Running,
    agenvo,
    eventually,
    everything,
    framed,
    mangled,
    package,
    place,
    posix,
)

from agenvo import Room

META = "io.modelcontextprotocol/"


def request(key, method, **params):
    return {"jsonrpc": "2.0", "id": key, "method": method, "params": params}


def call(key, name, /, **arguments):
    return request(key, "tools/call", name=name, arguments=arguments)


def cancel(key):
    return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": key}}


def text(reply):
    (content,) = reply["result"]["content"]
    return content["text"]


def heard(reply):
    return [entry["body"] for entry in framed(text(reply))]


class Session(Running):
    def ask(self, value):
        self.send(value)
        return self.json()


@pytest.fixture
def server(room):
    with Session("mcp", room, "--as", "me") as running:
        running.ask(call(0, "who"))  # by now it has begun, at the present
        yield running


@pytest.mark.parametrize("mode", ["auto", "legacy", "2026-07-28"])
def test_official_client(anywhere, mode):
    mcp = package("mcp")
    question = Room(anywhere).say("other", "question", to="me")
    arguments = [COMMAND[1], "mcp", anywhere, "--as", "me"]
    parameters = mcp.StdioServerParameters(command=COMMAND[0], args=arguments, env=dict(os.environ))

    async def talk():
        async with mcp.Client(parameters, mode=mode) as client:

            async def use(name, **arguments):
                result = await client.call_tool(name, arguments)
                assert not result.is_error
                return result.content[0].text

            assert [tool.name for tool in (await client.list_tools()).tools] == [
                "say",
                "hear",
                "task",
                "who",
            ]
            assert framed(await use("hear"))[0]["body"] == "question"
            await use("say", body="answer", to=["other"], reply_to=question.id, fyi=True)
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(use("hear", wait=60), 0.3)
            Room(anywhere).say("other", "after the cancel")
            assert framed(await use("hear", wait=30))[0]["body"] == "after the cancel"
            assert '"speaker":"me","count":1' in await use("who")
            assert (await client.call_tool("say", {"body": ""})).is_error

    asyncio.run(talk())
    (answer,) = Room(anywhere).hear("other")
    assert (answer.to, answer.reply_to, answer.fyi) == (("other",), question.id, True)


def test_handshake_and_errors(server):
    for asked, given in [("2024-11-05", "2024-11-05"), ("1999", "2025-11-25")]:
        reply = server.ask(request(0, "initialize", protocolVersion=asked))
        assert (reply["id"], reply["result"]["protocolVersion"]) == (0, given)
    server.send({"jsonrpc": "2.0", "method": "notifications/initialized"})
    assert server.ask(request("p", "ping")) == {"jsonrpc": "2.0", "id": "p", "result": {}}
    for bad, code in [
        (b"{", -32700),
        ([], -32600),
        (request(1, "resources/list"), -32601),
        (call(1, "shout"), -32602),
        (request(1, "tools/list", _meta={META + "protocolVersion": "2026-07-28"}), -32602),
        (request(1, "tools/list", _meta={META + "protocolVersion": "2030-01-01"}), -32022),
    ]:
        assert server.ask(bad)["error"]["code"] == code
    for bad in [
        call(1, "say"),
        call(1, "say", body="x", speaker="boss"),
        call(1, "hear", wait="soon"),
    ]:
        assert server.ask(bad)["result"]["isError"]


def test_batch(server, room):
    place(room, "one")
    replies = server.ask([call(1, "hear"), cancel(9), call(2, "hear", wait=60), request(3, "ping")])
    assert [reply["id"] for reply in replies] == [1, 2, 3]
    assert heard(replies[0]) == ["one"]
    assert text(replies[1]) == text(server.ask(call(4, "hear"))) == "No new messages."


def test_waiting_call_blocks_nothing_and_can_be_cancelled(server, room):
    server.send(call("waiting", "hear", wait=60))
    assert server.ask(call(1, "say", body="meanwhile"))["id"] == 1
    server.send(cancel("waiting"))
    assert server.ask(request(2, "ping"))["id"] == 2
    place(room, "not lost")
    reply = server.ask(call(3, "hear", wait=30))
    assert (reply["id"], heard(reply)) == (3, ["not lost"])


def test_cancellation_that_crosses_the_reply_loses_nothing(server, room):
    place(room, "dropped by the client")
    assert heard(server.ask(call(1, "hear")))
    server.send(cancel(1))
    assert heard(server.ask(call(2, "hear"))) == ["dropped by the client"]


def test_waiting_for_me_still_delivers_the_rest(server, room):
    place(room, "aside", fyi=True)
    server.send(call(1, "hear", wait=30, for_me=True))
    eventually(lambda: state_of(room).entries)  # it has seen the note, and goes on waiting
    assert server.ask(request(2, "ping"))["id"] == 2
    place(room, "call")
    assert heard(server.json()) == ["call", "aside"]
    place(room, "only an aside", fyi=True)
    assert heard(server.ask(call(3, "hear", wait=0.1, for_me=True))) == ["only an aside"]


def test_waiting_call_that_loses_a_message_to_another_goes_on_waiting(server, room):
    for key in (1, 2):
        server.send(call(key, "hear", wait=30))
    for body in ("first", "second"):
        place(room, body)
        assert heard(server.json()) == [body]


@pytest.mark.parametrize(
    "given, stored",
    [
        *(({"to": to}, {"to": ["a"]}) for to in ("a", "@a", " a ", '["a"]', ["a", "", None])),
        *(
            ({"to": to}, {"to": ["a", "b"]})
            for to in ("a, b", "['a', 'b']", ["a,b"], "@a @b", "a b")
        ),
        *(({"to": to}, {}) for to in ("", [], "[]", "null", ["everyone"], "all", "*", "@all")),
        ({"to": "c, d"}, {"to": ["c, d"]}),
        ({"fyi": "true", "reply_to": ""}, {"fyi": True}),
        ({"fyi": "False", "reply_to": "null", "body": "null"}, {"body": "null"}),
        *(({"to": to}, None) for to in (7, True, [["a"]], [{"name": "a"}], '{"name": "a"}')),
        *((given, None) for given in ({"fyi": "maybe"}, {"body": {"a": 1}}, {"reply_to": "last"})),
    ],
)
def test_arguments_of_the_wrong_shape_are_understood_or_refused(server, room, given, stored):
    for speaker in ("a", "b", "c, d"):
        Room(room).say(speaker, "hello")
    reply = server.ask(call(1, "say", **{"body": "x", **given}))
    said = [message.fields for message in Room(room).hear(None, all=True, senders=["me"])]
    assert reply["result"]["isError"] == (stored is None) == (not said)
    for fields in said:
        kept = {key: fields[key] for key in ("body", "to", "fyi", "reply_to") if key in fields}
        assert kept == {"body": "x", **stored}


def test_hear_takes_numbers_as_text_and_blanks_as_nothing(server, room):
    place(room, "one")
    place(room, "two")
    blanks = {"id": "", "grep": "", "from": [], "last": 0, "after": "null", "all": "false"}
    assert heard(server.ask(call(1, "hear", wait="1", limit=1.0, **blanks))) == ["one"]
    as_text = request(2, "tools/call", name="hear", arguments='{"limit": "0"}')
    assert heard(server.ask(as_text)) == ["two"]


def test_reply_goes_to_those_who_asked_unless_it_says_otherwise(server, room):
    def say(**arguments):
        result = text(server.ask(call(1, "say", body="x", **arguments)))
        (message,) = Room(room).hear(None, all=True, last=1)
        return message.to, message.reply_to, result

    assert say()[:2] == ((), None) and "to everyone" in say()[2]
    asked = Room(room).say("lead", "question")
    server.ask(call(1, "hear"))
    assert say(fyi=True)[:2] == ((), None)
    to, reply_to, result = say()
    assert (to, reply_to) == (("lead",), asked.id) and '["lead"], who asked' in result
    assert say(to=["lead", "x"]) and say()[0] == ("lead",)
    Room(room).say("other", "another question")
    server.ask(call(1, "hear"))
    assert say()[0] == ("other",)
    assert say(reply_to=asked.id)[0] == ("lead",)
    assert say(reply_to=asked.id, to=["everyone"])[0] == ()
    assert "no name 'Lead' is known; the nearest is 'lead'" in say(to=["Lead"])[2]


def test_result_of_say_keeps_names_harmless_and_short(server, room):
    for name in ("rev</x> @a.txt", "n" * 20_000):
        Room(room).say(name, "question")
    server.ask(call(1, "hear"))
    for arguments in ({}, {"to": ["rev/x a.txt"]}):
        result = text(server.ask(call(2, "say", body="x", **arguments)))
        assert "a.txt" in result and not set(result) & set("<>@") and len(result) < 2000


@posix
def test_second_session_hears_nothing_until_it_joins(room, session):
    first, second = session().ready(), session("codex").ready()
    Room(room).say("lead", "job")
    with Session("mcp", room, "--as", "me") as server:  # a child of the second's process

        def use(name, /, **arguments):
            return text(server.ask(call(1, name, **arguments)))

        assert "Another session holds" in use("hear")
        assert "another session holds the name 'me'" in use("join", name="me")
        assert '"helper"' in use("join", name="helper") and "Said" in use("say", body="hi")
        assert Room(room).who()[0]["speaker"] == "helper"
        Room(room).say("lead", "help", to="helper")
        assert delivered(second.prompt())[0] == "help" and delivered(first.prompt())[0] == "job"
        assert '"me"' in use("join") and state_of(room, "helper").holder() is None
    assert delivered(second.tool())[0] == "job" and "systemMessage" in first.stop()


def test_long_body_comes_whole_in_pieces_and_searching_moves_no_cursor(server, room):
    body = "".join(f"línea <{number}>\n" for number in range(3000))
    said = Room(room).say("other", body)
    place(room, "needle")
    assert heard(server.ask(call(1, "hear", grep="NEEDLE"))) == ["needle"]
    reply, pieces = server.ask(call(2, "hear", grep="", all=False)), []
    assert "2 more waiting" in text(reply)
    while True:
        assert len(text(reply).encode()) < 9000
        (entry,) = framed(text(reply))
        pieces.append(entry["body"])
        if "cut" not in entry:
            break
        offset = int(re.search(r"offset (\d+)", entry["cut"])[1])
        reply = server.ask(call(3, "hear", id=said.id, offset=offset))
    assert "".join(pieces) == body
    assert heard(server.ask(call(4, "hear"))) == ["needle"]


def test_end_of_input_finishes_calls_in_order_and_drops_waits(room):
    requests = [call("w", "hear", wait=200)] + [call(n, "say", body=str(n)) for n in range(30)]
    done = agenvo("mcp", room, "--as", "me", stdin="\r\n".join(map(json.dumps, requests)))
    assert (done.returncode, done.out.count("\n"), done.err) == (0, 30, "")
    assert everything(room) == list(map(str, range(30)))


@pytest.mark.parametrize("revision", [None, "2024-11-05", "2025-06-18", "2025-11-25"])
def test_request_with_no_id_gets_only_what_the_revisions_schema_allows(room, revision):
    opening = json.dumps(request(1, "initialize", protocolVersion=revision)) if revision else ""
    done = agenvo("mcp", room, "--as", "me", stdin=opening + "\n{\n")
    errors = [reply for reply in map(json.loads, done.out.splitlines()) if "error" in reply]
    if revision in (None, "2025-11-25"):
        assert [(list(each), each["error"]["code"]) for each in errors] == [
            (["jsonrpc", "error"], -32700)
        ]
    else:
        assert not errors and "not valid JSON" in done.err


def test_only_who_is_marked_read_only_and_no_tool_as_needing_approval(room):
    done = agenvo("mcp", room, "--as", "me", stdin=json.dumps(request(1, "tools/list")))
    hints = {tool["name"]: tool["annotations"] for tool in json.loads(done.out)["result"]["tools"]}
    assert [name for name in hints if hints[name]["readOnlyHint"]] == ["who"]
    assert not any(each["destructiveHint"] or each["openWorldHint"] for each in hints.values())


def test_malformed_input_neither_crashes_nor_hangs(room):
    chance = random.Random(5)
    meta = {META + "protocolVersion": "2026-07-28", META + "clientCapabilities": {}}
    samples = [
        request(1, "initialize", protocolVersion="2025-06-18", clientInfo={"name": "x"}),
        request(2, "server/discover", _meta=meta),
        call(3, "say", body="x", to=["a"], reply_to=place(room).name[:36], fyi=True),
        call(4, "hear", wait=0.01, limit=1, for_me=True),
        call(5, "hear", grep="x", last=1, after="", before="", all=True, **{"from": ["a"]}),
        call(6, "hear", id=place(room).name[:36], offset=1),
        cancel(4),
    ]
    noise = [mangled(chance.choice(samples), chance) for _ in range(2000)]
    noise += [b"[%s,%s]" % pair for pair in zip(noise[:100], noise[100:])]
    last = json.dumps(call("last", "who")).encode()
    done = agenvo("mcp", room, "--as", "me", stdin=b"\n".join([*noise, last]))
    assert done.returncode == 0 and all("passed over" in line for line in done.err.splitlines())
    assert '"id":null' not in done.out
    assert all(json.loads(line) for line in done.stdout.splitlines())
    assert '"id":"last"' in done.out and not re.search(r"[A-Z]\w+Error\(", done.out)
