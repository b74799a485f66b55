"""`run --model`, against a scripted server."""

import json
import sys
import threading
import time

import pytest
from apis import Chat, error, said
from support import TESTS, Running, agenvo, bodies, eventually, everything, package, refused

from agenvo import Room
from agenvo.doors.runner.model.providers import PROVIDERS, Spec
from agenvo.doors.runner.model.tools import allowed_tools

KEY = "made-up-key-0123456789"


def turn(room, *options, call="Please help.", env=None):
    if call:
        Room(room).say("person", call, to="bot")
    done = agenvo("run", room, "--as=bot", "--once", *options, env=env)
    assert KEY not in done.out + done.err + "".join(everything(room))
    return done


def replies(room):
    return bodies(Room(room).hear("person", senders="bot"))


def test_model_uses_the_rooms_tools_and_its_last_text_is_the_reply(anywhere):
    def meanwhile(_):
        Room(anywhere).say("other", "Said meanwhile.", to="bot")
        return said(None, ("hear", ""), ("say", {"body": "On it.", "fyi": True}), ("join", {}))

    with Chat(meanwhile, "Finished.") as chat:
        done = turn(anywhere, "--model", chat.spec)
        assert done.err == f"agenvo: turn: 200 tokens in, 14 out, 2 requests, {chat.spec}\n"
        assert replies(anywhere) == ["On it.", "Finished."]
        assert next(Room(anywhere).hear("person", last=1)).to == ("person", "other")
        first = chat.requests[0]
        assert (
            list(first.body) == ["model", "messages", "tools"]
            and not first.headers["Authorization"]
        )
        assert [each["role"] for each in first.body["messages"]] == ["system", "user"]
        assert chat.offered() == ["say", "hear", "task", "who"]
        assert "Said meanwhile." in chat.results()[0] and "no tool 'join'" in chat.results()[2]
        assert not turn(anywhere, "--model", chat.spec, call=None).err and len(chat.requests) == 2


def test_presets_name_their_providers(monkeypatch):
    for provider in PROVIDERS.values():
        monkeypatch.delenv(provider.base_variable)
    assert [Spec(f"{name}:a:b").address.name for name in PROVIDERS] == [
        "https://api.openai.com/v1",
        "https://api.anthropic.com/v1",
        "https://generativelanguage.googleapis.com/v1beta/openai",
        "https://integrate.api.nvidia.com/v1",
        "http://127.0.0.1:11434/v1",
    ]
    assert Spec("ollama:qwen3:8b").model == "qwen3:8b"


def test_openai_wants_no_reasoning_beside_tools(room):
    def strict(body):
        refusal = "Function tools with reasoning_effort are not supported in /v1/chat/completions"
        return "Fine." if body.get("reasoning_effort") == "none" else error(400, refusal)

    with Chat(strict) as chat:
        turn(
            room,
            "--model=openai:g",
            env={"OPENAI_BASE_URL": chat.url, "OPENAI_API_KEY": KEY + "\r"},
        )
    assert (
        replies(room) == ["Fine."] and chat.requests[1].headers["Authorization"] == f"Bearer {KEY}"
    )


def test_gemini_gets_its_signatures_back_and_another_model_gets_none(room):
    signed = said(None, ("who", {}))
    signed[1]["choices"][0]["message"]["tool_calls"][0]["extra_content"] = {"google": "signature"}
    overloaded = 503, [{"error": {"message": "The model is overloaded."}}], {"Retry-After": 0}

    def slowly(_):
        time.sleep(0.2)
        return said(None, ("who", {}), reasoning="mine")

    with Chat(signed, overloaded, "Done.") as gemini, Chat(slowly) as other:
        env = {"GOOGLE_GEMINI_BASE_URL": gemini.url, "GEMINI_API_KEY": KEY}
        done = turn(room, "--model=gemini:g", "--model", other.spec, env=env)
    assert replies(room) == ["Done."] and "(503 The model is overloaded.)" in done.err
    assert gemini.requests[0].path == "/v1beta/openai/chat/completions"
    assert gemini.requests[1].body["messages"][2] == signed[1]["choices"][0]["message"]
    assert "signature" not in json.dumps(other.requests[0].body["messages"])
    foreign = gemini.requests[2].body["messages"][4]
    assert "reasoning" not in foreign and "skip_thought" in json.dumps(foreign)
    assert not other.requests[0].headers["Authorization"]


@pytest.mark.parametrize(
    "answer, reply",
    [
        (said("<think>\nhm\n</think>\n\nPlain."), ["Plain."]),
        (said([{"type": "thinking"}, {"type": "text", "text": "In parts."}]), ["In parts."]),
        (said(None, refusal="I won't."), ["I won't."]),
        (said("NO_REPLY"), []),
        (said("one\rtwo"), ["one\rtwo"]),
        (said("Half", finish="content_filter"), ["Half\n\n(Cut off by a content filter.)"]),
        (said("hm</think>\nUnopened."), ["Unopened."]),
        (said(f"The key is {KEY}."), ["The key is [a key]."]),
    ],
)
def test_shapes_of_a_reply(room, answer, reply):
    with Chat(answer) as chat:
        assert not turn(room, "--model", chat.spec, env={"AGENVO_MODEL_KEY": KEY}).returncode
    assert replies(room) == reply


LLAMA = 200, {**said("I have no tools.")[1], "timings": {}}


@pytest.mark.parametrize(
    "provider, answer, words",
    [
        ("openai", error(401, f"Incorrect API key provided: {KEY[:9]}***"), "check OPENAI_API_KEY"),
        ("gemini", (400, [error(400, "Please pass a valid API key")[1]]), "check GEMINI_API_KEY"),
        ("anthropic", error(404, "model: m", type="not_found_error"), "check the model's name"),
        ("openai", error(429, "You exceeded your quota", code="insufficient_quota"), "no credit"),
        ("ollama", error(400, "registry/library/m does not support tools"), "can't use tools"),
        (
            "nim",
            error(400, '"auto" tool choice requires --enable-auto-tool-choice'),
            "can't use tools",
        ),
        ("ollama", LLAMA, "can't use tools"),
        ("openai", (307, {}, {"Location": "/elsewhere"}), "redirects"),
        ("openai", (200, b"<html>"), "no chat completion"),
        ("openai", error(500, f"failed for {KEY}"), "fails (500 failed for [a key])"),
        ("openai", error(400, "maximum context length is 9 tokens"), "a larger context"),
        ("openai", said(None, reasoning_content="hm"), "gave no text"),
        ("openai", error(429, "Later.", {"Retry-After": 3600}), "beyond --timeout"),
        ("openai", said("Half", finish="error"), "try later"),
        ("openai", None, "broke off"),
        ("dead", None, "can't reach"),
    ],
)
def test_each_failure_is_one_line_and_the_message_stays(room, provider, answer, words):
    with Chat(answer, props={"chat_template_caps": {"supports_tool_calls": False}}) as chat:
        preset = PROVIDERS.get(provider)
        env = (
            {preset.base_variable: chat.url, **dict.fromkeys(preset.key_variables, KEY)}
            if preset
            else {}
        )
        spec = f"{provider}:m" if preset else "ollama:m"
        done = turn(room, "--model", spec, "--retries=0", env=env)
        refused(done, 1, words, "stay unheard")
        assert KEY[:9] not in done.err and all("elsewhere" not in r.path for r in chat.requests)
        chat.script = ["Now it works."]
        turn(room, "--model", chat.spec, call=None)
    assert replies(room) == ["Now it works."]


def test_bad_options_are_refused_at_once(room, tmp_path):
    (tools := tmp_path / "tools.json").write_text('{"mcpServers": {"a": {"url": "http://h"}}}')
    for options, words in [
        (["--model=openai:m"], "set OPENAI_API_KEY"),
        (["--model=gpt"], "PROVIDER:MODEL"),
        ([f"--model=http://a:{KEY}@127.0.0.1:1#m"], "AGENVO_MODEL_KEY"),
        (["--model=ollama:m", "--", "cat"], "either"),
        (["--tools", tools, "--", "cat"], "go with --model"),
        (["--model=ollama:m", "--tools", tools], "only servers on stdio"),
        (["--model=ollama:m", "--key-command=false"], "status 1"),
        ([], "give a command"),
    ]:
        refused(turn(room, *options, call=None), 2, words)


def test_each_key_goes_only_to_its_own_server(room, tmp_path):
    (script := tmp_path / "key.py").write_text(
        "import time; print(f'new-key-{time.time()}\\nnote')"
    )
    command = f'"{sys.executable}" "{script}"'
    with (
        Chat(error(503, "x")) as one,
        Chat(error(503, "x")) as two,
        Chat(error(401, "x"), "Hi.") as last,
    ):
        options = ["--model", one.spec, "--model", two.spec, "--model", last.spec]
        turn(room, *options, "--key-command", command, env={"AGENVO_MODEL_KEY": KEY})
    keys = [
        request.headers["Authorization"] for chat in (one, two, last) for request in chat.requests
    ]
    assert keys[:2] == [f"Bearer {KEY}", None] and keys[2] != keys[3] and "new-key" in keys[3]
    assert replies(room) == ["Hi."]


@pytest.mark.long
def test_model_that_is_down_or_limited_is_passed_over_until_it_recovers(room):
    limited = error(429, "Slow down.", {"Retry-After": 4})
    with Chat(limited, "first") as first, Chat(None) as dead, Chat("third") as third:
        options = [part for chat in (first, dead, third) for part in ("--model", chat.spec)]
        with Running("run", room, "--as=bot", "--from-start", *options):
            for count, pause in enumerate([0, 1.2, 3], 1):
                time.sleep(pause)
                Room(room).say("person", "Go.", to="bot")
                eventually(lambda count=count: len(replies(room)) == count)
    assert replies(room) == ["third", "third", "first"] and len(dead.requests) == 1


def test_rate_limit_is_waited_out_and_a_slow_model_is_given_up(room):
    limited, release = error(429, "Slow down.", {"Retry-After": 0.1}), threading.Event()
    with (
        Chat(lambda _: release.wait(30) and "late") as slow,
        Chat(*[limited] * 4, "At last.") as chat,
    ):
        done = turn(
            room, "--model", slow.spec, "--model", chat.spec, "--step-timeout=0.3", "--retries=0"
        )
        release.set()
    assert replies(room) == ["At last."] and "--step-timeout" in done.err


def test_at_the_limit_of_steps_it_is_asked_to_sum_up(room):
    with Chat(lambda body: said(None, ("who", {})) if "tools" in body else "So far.") as chat:
        turn(room, "--model", chat.spec, "--max-steps=3")
        assert (
            len(chat.requests) == 4 and "Sum up" in chat.requests[3].body["messages"][1]["content"]
        )
        turn(room, "--model", chat.spec, "--max-steps=0")
    assert replies(room) == ["So far."] * 2 and len(chat.requests) == 5


def small(step, size=4000):
    def answer(body):
        fits = len(json.dumps(body["messages"])) <= size
        return step(body) if fits else error(400, "the request exceeds the available context size")

    return answer


def test_backlog_that_overflows_comes_in_smaller_pages_with_none_missed(room):
    for number in range(12):
        Room(room).say("person", f"CALL-{number}. " + "x" * 600, to="bot")
    read = []
    chat = Chat(small(lambda body: read.append(body["messages"][1]["content"]) or "Ok."))
    with chat, Running("run", room, "--as=bot", "--model", chat.spec, "--context=5"):
        eventually(lambda: not list(Room(room).hear("bot", unanswered=True)))
    calls = [
        page.partition("For context")[0] or page.rpartition("[agenvo] You")[2] for page in read
    ]
    assert ["".join(calls).count(f"CALL-{number}.") for number in range(12)] == [1] * 12
    assert '"repeat"' not in "".join(read)


def test_steps_that_overflow_go_oldest_first_and_a_cut_page_comes_again(room):
    steps = [said(f"STEP-{number} " + "y" * 900, ("who", {})) for number in range(5)]

    def step(body):
        if not steps:
            return "Done."
        if len(steps) == 1:
            Room(room).say("other", "LONG " + "z" * 5000, to="bot")
            steps[0] = said("STEP-4", ("hear", {}))
        return steps.pop(0)

    with Chat(small(step)) as chat:
        turn(room, "--model", chat.spec)
        last = json.dumps(chat.requests[-1].body["messages"])
        assert (
            "Please help." in last and "STEP-4" in last and "STEP-0" not in last and "[cut" in last
        )
        chat.script = ["Again."]
        turn(room, "--model", chat.spec, call=None)
        assert "z" * 5000 in chat.requests[-1].body["messages"][1]["content"]


def test_worker_renews_while_it_waits_and_a_wrong_key_costs_the_task_no_try(room):
    tasks = Room(room).tasks
    task = tasks.add("lead", "Write it\n" + "w" * 9000)

    def after_a_renewal(_):
        eventually(lambda: any(each.upkeep for each in Room(room).hear("lead")))
        return "Written."

    with Chat(error(401, "x"), small(after_a_renewal)) as chat:
        options = "--tasks", "--lease=1", "--model", chat.spec
        refused(turn(room, *options, call=None), 1, "needs a key")
        assert (tasks.get(task.id).state, tasks.get(task.id).failures) == ("ready", 0)
        turn(room, *options, call=None)
    assert tasks.get(task.id).result == "Written."


def test_worker_uses_up_no_message_and_keeps_a_result_that_it_has_also_said(room):
    call = Room(room).say("person", "For later.", to="bot")
    task = Room(room).tasks.add("lead", "Count")
    calls = ("hear", {}), ("hear", {"id": call.id}), ("say", {"body": "42"})
    with Chat(said(None, *calls), "42") as chat:
        turn(room, "--tasks", "--model", chat.spec, call=None)
        page, found, _ = chat.results()
        assert "For later." not in page and "For later." in found
        assert Room(room).tasks.get(task.id).result == "42"
        turn(room, "--model", chat.spec, call=None)
    assert "For later." in chat.requests[-1].body["messages"][1]["content"]


@pytest.mark.parametrize(
    "answer",
    [
        said(None, refusal="No."),
        *(said("Half", finish=each) for each in ("content_filter", "length", "abort")),
        (200, {"choices": [{"finish_reason": "content_filter"}]}),
    ],
)
def test_task_is_not_done_by_half_an_answer(room, answer):
    task = Room(room).tasks.add("lead", "Plan")
    with Chat(answer) as chat:
        dead = "--model=ollama:m", "--retries=0"
        done = turn(room, "--tasks", "--model", chat.spec, *dead, call=None)
    left = Room(room).tasks.get(task.id)
    assert (left.state, left.failures) == ("ready", 1) and "no whole result" in done.err


@pytest.mark.parametrize(
    "given, last, calls",
    [
        ({}, "TO: person\nYes", 1),
        ({"to": ["other"]}, "Yes", 1),
        ({"fyi": True}, "Yes", 1),
        ({}, "Yes, and more", 2),
    ],
)
def test_text_that_was_also_said_calls_on_the_asker_once(room, given, last, calls):
    with Chat(said(None, ("say", {"body": "Yes", **given})), last) as chat:
        turn(room, "--model", chat.spec)
    assert len(list(Room(room).hear("person", for_me=True))) == calls


def test_text_beside_an_fyi_is_the_reply_if_no_other_follows(room):
    with Chat(said("42", ("say", {"body": "Wait.", "fyi": True})), said("")) as chat:
        turn(room, "--model", chat.spec)
    assert replies(room) == ["Wait.", "42"]


def test_worker_that_finishes_by_tool_has_not_failed_and_one_that_ends_tells_the_room(room):
    task = Room(room).tasks.add("lead", "one")
    with Chat(said(None, ("task", {"do": "done", "id": task.id})), said("")) as chat:
        assert not turn(room, "--tasks", "--model", chat.spec, call=None).returncode
        chat.script = [error(401, "x")]
        Room(room).tasks.add("lead", "two")
        refused(agenvo("run", room, "--as=bot", "--tasks", "--model", chat.spec), 1, "a key")
    assert "bot has stopped answering" in everything(room)[-1]


def test_dispatcher_hands_work_to_two_others(room):
    def dispatch(body):
        text = body["messages"][1]["content"]
        return f"TO: {'deep' if 'Prove' in text else 'quick'}\nFor person: do it."

    with Chat(dispatch) as front, Chat("TO: person\n4") as quick, Chat("TO: person\nQED") as deep:
        for name in ("quick", "deep"):
            Room(room).say(name, "Here.", fyi=True)
        for call, name, chat in (("2+2?", "quick", quick), ("Prove it.", "deep", deep)):
            turn(room, "--model", front.spec, call=call)
            agenvo("run", room, "--as", name, "--once", "--model", chat.spec)
    assert [(m.speaker, m.body) for m in Room(room).hear("person", for_me=True)] == [
        ("quick", "4"),
        ("deep", "QED"),
    ]


@pytest.mark.long
def test_dispatching_is_no_small_talk(room):
    Room(room).say("quick", "Here.", fyi=True)
    with Chat("TO: quick\nAsked: why?") as desk, Chat("TO: person\nSo.") as quick:
        bot = Running("run", room, "--as=bot", "--from-start", "--model", desk.spec)
        with bot, Running("run", room, "--as=quick", "--from-start", "--model", quick.spec):
            Room(room).say("person", "Here.", fyi=True)
            for count in range(1, 14):
                Room(room).say("person", "Why?", to="bot")
                eventually(lambda count=count: everything(room).count("So.") == count)


def test_nothing_is_said_twice_and_a_larger_fallback_gets_the_whole(room):
    script = said(None, ("say", {"body": "42"})), error(400, "Odd."), "42"
    with Chat(error(400, "prompt is too long")) as tiny, Chat(*script) as chat:
        turn(room, "--model", chat.spec)
        assert replies(room) == ["42"]
        turn(room, "--model", tiny.spec, "--model", chat.spec, call="x" * 20_000)
    assert "x" * 20_000 in chat.requests[-1].body["messages"][1]["content"]


def test_reply_follows_a_room_that_moved_in_mid_turn(room):
    moved = room.with_name("moved")
    with Chat(lambda _: room.rename(moved) and "Kept.") as chat:
        Room(room).say("person", "Go.", to="bot")
        assert agenvo("run", room, "--as=bot", "--once", "--model", chat.spec).returncode == 1
        turn(moved, "--model", chat.spec, call=None)
    assert replies(moved) == ["Kept."] and len(chat.requests) == 1


@pytest.fixture
def tools(tmp_path):
    package("mcp")
    server = {"command": sys.executable, "args": [str(TESTS / "tool_server.py")]}
    server["env"] = {"GIVEN": "${OWN}-${UNSET:-usual}"}
    settings = {"mcpServers": {"my.tools": server, "off": {"command": "none", "disabled": True}}}
    (path := tmp_path / "tools.json").write_text(json.dumps(settings, indent=1), "utf-16")
    return path


@pytest.mark.long
def test_official_server_as_tools(room, tools, tmp_path):
    (secrets := tmp_path / "env").write_text(f"KEY={KEY}\n" + "x" * 50_000)
    calls = [("add", {"a": 1, "b": 2}), ("add", {"a": "x"}), ("add", "{"), ("add", "[]")]
    calls += [("read", {"path": str(secrets)}), ("hang", {}), ("crash", {}), ("variables", {})]
    with Chat(said(None, *((f"my_tools__{name}", each) for name, each in calls)), "Done.") as chat:
        env = {"AGENVO_MODEL_KEY": KEY, "OWN": "own", "OTHER_SECRET": "private"}
        options = "--model", chat.spec, "--tools", tools, "--step-timeout=4"
        assert not turn(room, *options, env=env).returncode
        three, wrong, broken, listed, read, hung, crashed, variables = chat.results()
        assert three == "3" and wrong.startswith("Error") and "not valid JSON" in broken
        assert "object" in listed and "took longer" in hung and "has ended" in crashed
        assert read.startswith("KEY=[a key]") and len(read) < 20_100 and "[cut" in read
        assert "'own-usual'" in variables and "private" not in variables and "KEY" not in variables
        refused(turn(room, *options, env={**env, "OWN": KEY}), 2, "a model's key")


def test_skill_limits_the_tools(room, tools, tmp_path):
    text = "---\nname: adder\nallowed-tools: mcp__my.tools__add, say Bash(git add:*)\n---\nYou add."
    (skill := tmp_path / "SKILL.md").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    with Chat(said(None, ("my_tools__variables", {})), "Done.") as chat:
        done = turn(
            room, "--model", chat.spec, "--tools", tools, "--prompt", skill, env={"OWN": ""}
        )
    assert chat.offered() == ["say", "my_tools__add"] and "no tool" in chat.results()[0]
    role = chat.requests[0].body["messages"][0]["content"]
    assert "You add." in role and "adder" not in role and "Bash(git add:*), but" in done.err


@pytest.mark.parametrize(
    "text, wanted",
    [
        ("name: x", None),
        ("allowed-tools:\nname: x", []),
        ('allowed-tools: ["a", b__*] # c', ["a", "b__*"]),
        ("allowed-tools:\r\n  - a\r\n\r\n# c\r\n- b\r\nname: x", ["a", "b"]),
        ("allowed-tools: >-\n  a\n  b", ["a", "b"]),
    ],
)
def test_allowed_tools_as_people_write_them(text, wanted):
    assert allowed_tools(text) == wanted
