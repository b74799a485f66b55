"""One command at a time."""

from pathlib import Path

from timing import NATIVE, ONE_FILE, OURS, PIPX, WORK, command, memory_of, race, room_of, row

from agenvo import Room

LARGE = 100_000
BARE = WORK / "venv/bin/python", Path(__file__).with_name("bare.py")


def startup():
    programs = OURS, ONE_FILE, PIPX, NATIVE
    says = [
        command(p, "say", WORK / f"say{n}", "--as", "a", "hi", expect=1)
        for n, p in enumerate(programs)
    ]
    hears = [command(p, "hear", room_of(100)[0], "--as", "me", expect=100) for p in programs]
    for work, jobs in (("`say`", says), ("`hear` of 100", hears)):
        installed, one_file, pipx, native = race(*jobs, rounds=150)
        row(f"{work}, installed", installed, "pipx", pipx)
        row(f"{work}, one file", one_file, "pipx", pipx)
        row(f"{work}, installed", installed, "native", native)
    assert len({job.output for job in hears}) == 1
    (big := WORK / "body").write_text("a line of a large diff\n" * 450_000)
    jobs = [command(p, "say", WORK / "big", "--as", "a", "-f", big, expect=1) for p in (OURS, PIPX)]
    ours, pipx = race(*jobs, rounds=4)
    row("`say` of 10 MB", ours, "pipx", pipx)
    for repeated in sorted((WORK / "big").glob("*.json"))[10:]:
        repeated.unlink()  # the original's say is run again when it prints nothing
    jobs = [command(p, "hear", WORK / "big", "--as", "b", expect=10) for p in (OURS, PIPX)]
    ours, pipx = race(*jobs, rounds=5)
    row("`hear` of ten such", ours, "pipx", pipx)


def after_a_change(path, job):
    """The room has changed since the last look, so the listener has to list it."""

    def changed():
        (marker := WORK / path / "changed").touch()
        marker.unlink()
        return job()

    return changed


def large():
    path, said = room_of(LARGE)
    hear = "hear", path, "--as", "me"
    jobs = [command(program, *hear, expect=LARGE) for program in (OURS, NATIVE)]
    ours, native = race(*jobs, rounds=5)
    assert jobs[0].output == jobs[1].output
    row("`hear` of 100,000", ours, "native", native)
    loops = [command(*BARE, loop, path, expect=LARGE) for loop in ("obvious", "tightest")]
    ours, obvious, tightest = race(jobs[0], *loops, rounds=11)
    assert {loop.output for loop in loops} == {jobs[0].output}
    row("`hear` of 100,000", ours, "a bare loop with `open`", obvious, True)
    row("`hear` of 100,000", ours, "a bare loop with `os.open`", tightest, True)
    row("its peak memory", memory_of(OURS, *hear), f"native {memory_of(NATIVE, *hear)}")
    few = [command(program, *hear, "--after", said[-6], expect=5) for program in (OURS, NATIVE)]
    last = command(OURS, *hear, "--last", 20, expect=20)
    jobs = after_a_change(path, few[0]), after_a_change(path, last), last, few[1]
    after, changed, unchanged, native = race(*jobs, rounds=11)
    assert few[0].output == few[1].output
    row("`hear --after`, 5 new", after, "native", native)
    row("`hear --last 20`, room just changed", changed, "native `--after`", native)
    row("`hear --last 20`, room unchanged", unchanged, "native `--after`", native)
    flat(room_of(LARGE, "-busy"), "100,000")


def flat(room, size):
    rooms = room, room_of(10, size)
    for path, _ in rooms:
        for _ in range(3):
            Room(path).say("me", "my own")
    jobs = [
        command(OURS, "hear", p, "--as", "me", "--after", said[-1], expect=0) for p, said in rooms
    ]
    big, small = race(*jobs, rounds=60)
    row(f"repeated quiet `hear --after`, room of {size}", big, "ours, room of 10:", small, True)
    big, small = race(*(command(OURS, "say", p, "--as", "me", "hi") for p, _ in rooms), rounds=60)
    row(f"`say`, room of {size}", big, "ours, room of 10:", small, True)
    listing = after_a_change(room[0], command(OURS, "say", room[0], "--as", "me", "hi"))
    (big,) = race(listing, rounds=5)
    row(f"`say` that has to list, room of {size}", big, "ours, room of 10:", small, True)


def options():
    path, said = room_of(LARGE)
    hear = OURS, "hear", path, "--as", "me"
    cursor = WORK / "bench.cursor"

    def from_the_start(job):
        return lambda: cursor.unlink(missing_ok=True) or job()

    jobs = {
        "`--cursor`, all 100,000": from_the_start(command(*hear, "--cursor", cursor, expect=LARGE)),
        "`--cursor`, nothing new": command(*hear, "--cursor", cursor, expect=0),
        "`--format text`": command(*hear, "--format", "text"),
        "`--grep`": command(*hear, "--grep", "absent", expect=0),
        "`--from`": command(*hear, "--from", "agent1", expect=LARGE // 4),
        "`--for-me`": command(*hear, "--for-me", expect=LARGE),
        "`--limit 20`": command(*hear, "--limit", 20, expect=20),
        "`--id`, an old one": command(*hear, "--id", said[500], expect=1),
        "`--last 20 --grep`, no match": command(*hear, "--last", 20, "--grep", "absent", expect=0),
    }
    *times, plain = race(*jobs.values(), command(*hear, expect=LARGE), rounds=5)
    for work, took in zip(jobs, times):
        row(work, took, "our plain `hear`", plain, True)


def growth():
    for count in (1_000, 10_000, 100_000, 1_000_000):
        path, said = room_of(count)
        hear = OURS, "hear", path, "--as", "me"
        few = after_a_change(path, command(*hear, "--after", said[-6], expect=5))
        whole, after = race(command(*hear, expect=count), few, rounds=3)
        row(f"`hear` of {count:,}", whole, memory_of(*hear))
        row(f"`hear --after`, 5 new, room of {count:,}", after)
    flat(room_of(1_000_000), "1,000,000")
