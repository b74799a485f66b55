"""The page's main tests again, in Firefox, which is driven by WebDriver BiDi."""

import os
import subprocess
import sys

from support import ROOT

TESTS = [
    "test_page.py::test_say_appears_live_and_a_reply_by_keyboard_reaches_hear[directory]",
    "test_page.py::test_restart_loses_and_doubles_nothing_and_keeps_the_draft",
    "test_page.py::test_anyone_can_be_addressed_and_names_are_tidied",
    "test_page.py::test_stale_token_hides_the_room_and_a_wrong_one_is_named",
    "test_page_markdown.py::test_markdown",
    "test_page_markdown.py::test_html_stays_text",
    "test_page_reading.py::test_opens_on_the_latest_and_loads_older",
    "test_page_reading.py::test_search_in_an_outage_and_sending_in_a_search",
    "test_page_reading.py::test_unfolding_keeps_the_place_however_much_arrives",
    "test_page_team.py::test_board_is_live_and_a_person_adds_releases_and_drops",
]


def test_page_in_firefox():
    driver = os.path.join(os.environ["AGENVO_PLATFORMS"], "driver")
    command = [sys.executable, "-m", "pytest", "-q", "-o", "addopts=", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [*command, *(f"tests/{each}" for each in TESTS)],
        cwd=ROOT,
        env={**os.environ, "AGENVO_BROWSER": "firefox", "PYTHONPATH": driver},
        capture_output=True,
        text=True,
    )
    assert f"{len(TESTS)} passed" in done.stdout and not done.returncode, done.stdout
