"""The page in a real browser: connecting, tokens, and speaking."""

import re
import shutil
import sys

import pytest
from playwright.sync_api import expect
from proxies import listening, splice
from support import Running, actor, agenvo, bodies, eventually, everything, place
from web import SECRET, Served, visit

from agenvo import Room, tokens


def test_say_appears_live_and_a_reply_by_keyboard_reaches_hear(page, in_store):
    with Served(in_store) as served:
        shown = visit(page, served, "person")
        assert served.token not in page.url
        asked = agenvo("say", in_store, "--as", "author", "-q", "Ship it?").out.strip()
        expect(shown).to_have_text(["Ship it?"])
        page.focus("#scroller")
        for key in ("k", "r", "y", "Shift+Enter", "j", "Enter"):
            page.keyboard.press(key)
        (reply,) = Room(in_store).hear("author", wait=20)
        assert (reply.body, reply.speaker, reply.to) == ("y\nj", "person", ("author",))
        assert reply.reply_to == asked
        expect(page.locator("#body")).to_have_value("")
        expect(page.locator("#roster .name")).to_have_text(["author", "person"])
        page.click(".quote")
        expect(page.locator("article").first).to_be_focused()
        Room(in_store).tasks.add("author", "A job")
        expect(page.locator("#tasks-count")).to_have_text("1")


def test_restart_loses_and_doubles_nothing_and_keeps_the_draft(page, room):
    place(room, "before")
    with Served(room, token="same") as served:
        shown = visit(page, served, "person")
        place(room, "live")
        expect(shown).to_have_count(2)
    expect(page.locator("#status")).to_have_text("Reconnecting")
    place(room, "while down")
    page.fill("#body", "draft")
    page.click("#send")
    expect(page.locator("#unsent")).to_contain_text("Not sent")
    with Served(room, served.port, token="same"):
        expect(shown).to_have_text(["before", "live", "while down"])
        page.click("#send")
        expect(shown).to_have_text(["before", "live", "while down", "draft"])
        expect(page.locator("#roster li").first).to_contain_text("3 said")


@pytest.mark.parametrize("form", ["#composer", "#adder"])
@pytest.mark.long
def test_draft_that_was_stored_unacknowledged_is_stored_once(page, room, form):
    Room(room).say("a", "first")
    with Served(room, token="same", command=actor(dies_answering=True)) as served:
        visit(page, served, "person")
        page.click("nav [data-view=tasks]" if form == "#adder" else "#body")
        page.fill(f"{form} textarea", "once")
        page.keyboard.press("Enter")
        expect(page.locator(f"{form} [role=alert]")).to_contain_text("may not have been sent")
    with Served(room, served.port, token="same"):
        page.reload()
        for copies in (1, 2):  # the second is meant
            expect(page.locator(f"{form} textarea")).to_have_value("once")
            expect(page.locator(f"{form} [role=alert]")).to_be_visible(visible=copies == 1)
            page.click(f"{form} [type=submit]")
            expect(page.locator(f"{form} textarea")).to_have_value("")
            assert everything(room) == ["first", *["once"] * copies]
            page.fill(f"{form} textarea", "once")


def send_unanswered(page, text):
    page.route("**/messages?", lambda route: route.fetch() and route.abort(), times=1)
    page.fill("#body", text)
    page.click("#send")
    expect(page.locator("#unsent")).to_contain_text("may not have been sent")


@pytest.mark.long
def test_words_typed_anew_are_a_new_message_and_a_resend_keeps_its_name(tab, room):
    with Served(room) as served:
        visit(ann := tab(), served, "ann")
        visit(bob := tab(), served, "bob")
        send_unanswered(ann, "yes")
        ann.fill("#body", "")
        expect(ann.locator("#unsent")).to_be_hidden()
        send_unanswered(ann, "yes")
        expect(bob.locator("#unsent")).to_contain_text("may have been sent, as ann")
        bob.click("#send")
        expect(bob.locator("#unsent")).to_contain_text("count as one")
    assert [each.speaker for each in Room(room).hear(None, all=True)] == ["ann", "ann"]


@pytest.mark.long
def test_resend_is_one_though_the_name_was_edited_and_the_question_pruned(page, room):
    asked = Room(room).say("author", "Ship it?")
    with Served(room) as served:
        visit(page, served, "ann")
        page.locator("article").hover()
        page.click(".reply")
        send_unanswered(page, "yes")
        (room / asked.file).unlink()
        page.reload()
        page.fill("#speaker", "zed")
        page.click("#send")
        expect(page.locator("#unsent")).to_contain_text("count as one")
    assert everything(room) == ["yes"]


@pytest.mark.long
def test_send_that_ends_late_leaves_another_tabs_new_draft(tab, room):
    held = []
    with Served(room) as served:
        shown = visit(one := tab(), served, "ann")
        visit(other := tab(), served)
        one.route("**/messages?", lambda route: held.append(route), times=1)
        one.fill("#body", "first")
        one.click("#send")
        eventually(lambda: one.wait_for_timeout(10) or held)
        expect(other.locator("#unsent")).to_be_visible()
        other.fill("#body", "new draft")
        expect(one.locator("#body")).to_have_value("new draft")
        held[0].continue_()
        expect(shown).to_have_text(["first"])
        expect(one.locator("#send")).to_be_enabled()
        assert one.input_value("#body") == "new draft"


@pytest.mark.long
def test_new_tab_has_the_token_and_name_of_the_one_in_use(tab, room):
    with Served(room, token=SECRET) as served:
        (guest := tab()).goto(f"{served.address}/#token={tokens.derive(SECRET, tokens.Grant('g'))}")
        visit(boss := tab(), served, "boss")
        for used, name in [(guest, "g"), (boss, "boss")]:
            used.click("#body")
            (new := tab()).goto(served.address)
            expect(new.locator("#speaker")).to_have_value(name)
            assert new.is_editable("#speaker") == (used is boss)


@pytest.mark.long
def test_whole_draft_outlives_a_reload_the_tab_and_the_token(tab, room):
    asked = Room(room).say("author", "Ship it?")
    with Served(room) as served:
        visit(page := tab(), served, "person")
        page.locator("article").hover()
        page.click(".reply")
        page.check("#fyi")
        page.fill("#body", "Noted.")
        page.reload()
        expect(page.locator("#replying")).to_contain_text("Ship it?")
        page.close()
    with Served(room, served.port) as again:
        visit(one := tab(), again)
        (other := tab()).goto(f"{again.address}/#message={asked.id}")  # with no token
        expect(other.locator("#body")).to_have_value("Noted.")
        other.click("#send")
        expect(one.locator("#body")).to_have_value("")
    (reply,) = Room(room).hear("author")
    assert (reply.speaker, reply.to, reply.reply_to, reply.fyi) == (
        "person",
        ("author",),
        asked.id,
        True,
    )


@pytest.mark.parametrize("change", ["another", "anew", "anew, unwatched", "emptied"])
@pytest.mark.long
def test_another_room_is_shown_alone(page, room, tmp_path, change):
    Room(room).say("old", "of the old room")
    with Served(room, token="same") as served:
        shown = visit(page, served, "person")
        page.focus("#scroller")
        page.keyboard.press("r")
        page.fill("#body", "draft")
        if change in ("anew", "emptied"):
            shutil.rmtree(room)
            if change == "emptied":
                expect(shown).to_have_count(0)
            Room(room).say("new", "of the new room")
            expect(shown).to_have_text(["of the new room"])
    if change in ("another", "anew, unwatched"):
        shutil.rmtree(room)
        Room(room := tmp_path / "other" if change == "another" else room).say(
            "new", "of the new room"
        )
    with Served(room, served.port, token="same"):
        expect(shown).to_have_text(["of the new room"])
        expect(page.locator("#roster .name")).to_have_text(["new"])
        expect(page.locator("#replying")).to_be_hidden()
        expect(page.locator("#body")).to_have_value("" if change == "another" else "draft")
        page.fill("#body", "hello")
        page.click("#send")
        assert next(Room(room).hear("new", wait=20)).reply_to is None


def test_anyone_can_be_addressed_and_names_are_tidied(page, room):
    Room(room).say("a, b", "hello")
    with Served(room) as served:
        visit(page, served, " ")
        page.fill("#body", "job")
        page.click("#send")
        expect(page.locator("#unsent")).to_have_text("Give your name first.")
        page.fill("#speaker", "\u200bDana ")
        page.click("#roster button")
        page.focus("#addressee")
        page.keyboard.type("silent , @other")
        expect(page.locator("#to .unknown")).to_have_count(1)
        page.click("#send")
        (said,) = Room(room).hear("a, b", wait=20)
    assert (said.speaker, said.to) == ("Dana", ("a, b", "silent", "other"))


@pytest.mark.long
def test_stale_token_hides_the_room_and_a_wrong_one_is_named(page, room):
    Room(room).tasks.add("secretive", "private")
    with Served(room) as served:
        shown = visit(page, served, "person")
        page.fill("#body", "private draft")
        page.fill("#search", "private")
        expect(page.locator(".hit, #board li, #roster li")).to_have_count(3)
    with Served(room, served.port) as again:
        expect(page.locator("#refusal")).to_contain_text("no longer opens it")
        assert not re.search("private|secretive", page.content()) and page.title() == "agenvo"
        expect(page.locator("#body")).to_have_value("")
        page.fill("#token", "wrong")
        page.keyboard.press("Enter")
        expect(page.locator("#refusal")).to_have_text("That did not open it: the token is wrong.")
        expect(page.locator("#token")).to_have_value("wrong")
        page.fill("#token", again.link)
        page.keyboard.press("Enter")
        expect(shown).to_have_text(["private"])
        expect(page.locator("#body")).to_have_value("private draft")


def test_token_for_one_name_fixes_it(page, room):
    with Served(room, token=SECRET) as served:
        page.goto(f"{served.address}/#token={tokens.derive(SECRET, tokens.Grant('guest'))}")
        expect(page.locator("#speaker")).to_have_value("guest")
        expect(page.locator("#speaker")).not_to_be_editable()
        page.fill("#body", "hello")
        page.keyboard.press("Enter")
        assert bodies(Room(room).hear("x", wait=20, senders="guest")) == ["hello"]
        page.goto(f"{served.address}/#token={tokens.derive(SECRET, tokens.Grant('v', None, True))}")
        expect(page.locator("#composer")).to_be_hidden()
        expect(page.locator(".body")).to_be_visible()


@pytest.mark.long
def test_token_does_not_go_to_another_server_behind_the_same_proxy(tab, room):
    seen = []

    def handle(front):
        def up(data):
            seen.extend([data] * (b" /b/" in data))
            return re.sub(rb" /[ab]/", b" /", data, count=1)

        splice(front, served.port, up)

    with Served(room) as served, listening(handle) as port:
        (one := tab()).goto(f"http://127.0.0.1:{port}/a/#token={served.token}")
        expect(one.locator("#status")).to_have_text("Live")
        for page in (tab(), one):
            page.goto(f"http://127.0.0.1:{port}/b/")
            expect(page.locator("#status")).to_have_text("Locked")
            page.wait_for_timeout(300)
    assert seen and served.token.encode() not in b"".join(seen)


@pytest.mark.long
def test_on_a_phone(tab, room):
    place(room, "word\n" * 300 + "|" + "a" * 99 + "|", speaker="n" * 64)
    page = tab(viewport={"width": 390, "height": 700}, is_mobile=True, has_touch=True)
    with Served(room) as served:
        visit(page, served, "person")
        assert page.locator("#search").bounding_box()["width"] >= 120
        assert page.locator("#addressee").bounding_box()["width"] >= 200
        for view in ("tasks", "people"):
            page.tap(f"nav [data-view={view}]")
            assert page.evaluate("document.documentElement.scrollWidth") == 390
        page.tap("#roster button")
        page.keyboard.type("one\ntwo")
        page.tap("#send")
        assert bodies(Room(room).hear("n" * 64, wait=20, for_me=True)) == ["one\ntwo"]
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_another_site_can_neither_read_nor_post(page, room, tmp_path):
    place(room, "private")
    site = ["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", tmp_path]
    with Served(room) as served, Running(*site, command=[sys.executable]) as other:
        visit(page, served)
        page.goto(re.search(r"http://[\d.:]+/", other.line())[0])
        outcomes = page.evaluate(
            """async ([base, token]) => {
                const body = JSON.stringify({speaker: "site", body: "posted"});
                const headers = {authorization: "Bearer " + token};
                const tries = await Promise.allSettled([
                    fetch(base + "/messages?all", {credentials: "include"}),
                    fetch(base + "/messages?all", {headers}),
                    fetch(base + "/messages", {method: "POST", body, headers}),
                    fetch(base + "/messages", {method: "POST", body, mode: "no-cors"}),
                ]);
                return tries.map((each) => each.value?.status ?? 0);
            }""",
            [f"http://127.0.0.1:{served.port}", served.token],
        )
        with served.open("/metrics") as response:
            assert b'route="/messages",status="401"' in response.read()
    assert outcomes == [0] * 4 and everything(room) == ["private"]
