"""The page in Chromium: opening a large room, typing in a busy one, and drawing Markdown."""

import statistics
import time

from support import Running, actor
from timing import OURS, room_of, row, show, spread
from web import Served, open_browser, visit

from agenvo import Room
from agenvo.message import Draft

# From the key's event to the end of the frame that shows it.
TIME_KEYS = """window.delays = [];
addEventListener("keydown", ({timeStamp}) => requestAnimationFrame(() => {
    setTimeout(() => delays.push((performance.now() - timeStamp) / 1000));
}));"""
TIME_OPENING = """new MutationObserver(() => {
    const found = (each) => document.querySelector(each);
    if (found("article")) window.first ??= performance.now() / 1000;
    const parts = ["article", "#roster li", "#board li"];
    if (parts.every(found)) window.whole ??= performance.now() / 1000;
}).observe(document, {childList: true, subtree: true});"""
TIME_PARSING = """async ([unit, size]) => {
    const {parse} = await import("./blocks.js");
    const {inline} = await import("./inline.js");
    const [text, began] = [unit.repeat(size / unit.length), performance.now()];
    parse(text), inline(text);
    return (performance.now() - began) / 1000;
}"""
USUAL = "## Result\n\n- **Fixed** `parse()`, see [it](http://h/1)\n  ```py\n  x = 1\n  ```\n\n"


def opening(browser, served):
    with browser.new_context() as context:
        tab = context.new_page()
        tab.add_init_script(TIME_OPENING)
        tab.goto(served.link)
        tab.wait_for_function("() => window.whole")
        return tab.evaluate("[window.first, window.whole]")


def page():
    path, _ = room_of(100_000, "-page")
    tasks = Room(path).tasks
    with open_browser() as browser:
        for number in range(200):
            Room(path).publish(_task(number))
        with Served(path, command=[OURS]) as served:
            messages, whole = opening(browser, served)
            row(
                "room of 100,000, as the server first starts",
                whole,
                f"messages at {show(messages)}",
            )
            time.sleep(5)
            times = [opening(browser, served) for _ in range(7)]
            for work, column in zip(("the latest messages", "roster and board too"), zip(*times)):
                row(f"room of 100,000: {work}", statistics.median(column))
            assert len(tasks.list()) == 200
            tab = browser.new_page()
            tab.add_init_script(TIME_KEYS)
            visit(tab, served, "person")
            writers = [Running(path, name, command=actor(says=1000, pause=0.018)) for name in "ab"]
            with writers[0], writers[1]:
                time.sleep(5)
                began, before = time.monotonic(), len(Room(path).store.names(""))
                tab.locator("#body").press_sequentially("typing on " * 15, delay=50)
                rate = (len(Room(path).store.names("")) - before) / (time.monotonic() - began)
            delays = tab.evaluate("delays")
            row(
                f"a key press, at {rate:.0f} messages a second",
                f"{spread(delays)}, most {show(max(delays))}",
            )
            for name, unit in (
                ("usual", USUAL),
                ("unclosed marks", "*a [`` _b "),
                ("nested", "> - "),
            ):
                small, large = (
                    statistics.median(tab.evaluate(TIME_PARSING, [unit, size]) for _ in range(5))
                    for size in (100_000, 1_000_000)
                )
                row(f"parsing 1 MB of Markdown, {name}", large, "100 kB", small, True)


def _task(number):
    return Draft("lead", f"Task {number}", task={"do": "add"})
