"""The search for a bucket's newest names, in rooms too large to upload for a test."""

import bisect
import random
import time
from itertools import accumulate
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agenvo import ids
from agenvo.store.objects import marks, newest
from agenvo.store.objects.bucket import Bucket

SECOND = 4_096_000 << 62


class Listed(Bucket):
    """A bucket of these keys, which counts the pages that are listed."""

    skips_ahead = True

    def __init__(self, keys):
        self.keys, self.pages = sorted(keys), 0
        self._operator, self._deadline = SimpleNamespace(list=self.entries), float("inf")

    def entries(self, folder, start_after, limit, recursive):
        start, end = (folder, "\x7f") if folder != "/" else (start_after or "", "~")
        keys = self.keys[bisect.bisect(self.keys, start) : bisect.bisect(self.keys, end)]
        self.pages += 1
        for number, key in enumerate(keys):
            self.pages += number and not number % limit
            yield SimpleNamespace(path=key, metadata=SimpleNamespace(content_length=1))


def room(gaps, idle):
    times = list(accumulate(gaps))
    shift = int((time.time() - idle - times[-1]) * SECOND)
    return [f"{ids.from_number(shift + int(moment * SECOND))}.a.json" for moment in times]


@pytest.mark.parametrize(
    "size, gap, idle, ours",
    [
        (10_000, 1e-5, 60, False),
        (10_000, 30, 3e7, False),
        (50_000, 30, 600, False),
        (50_000, 1e-5, 3e7, True),
        (50_000, 30, -2e9, True),
    ],
)
def test_nine_listings_find_the_newest(size, gap, idle, ours):
    chance = random.Random(size)
    names = room([chance.expovariate(1 / gap) for _ in range(size)], idle)
    turns = [marks.Mark(name[:36], kind) for name in names[-600:] for kind in ("claim", "done")]
    bucket = Listed(names + [mark.path for mark in turns if ours])
    since, last = newest.find_newest(bucket, "", "", 500)
    assert names[-601] <= since < names[-500] and last == names[-1]
    assert bucket.pages <= 9


@given(
    runs=st.lists(st.tuples(st.integers(1, 200), st.integers(-9, 5)), min_size=1, max_size=6),
    idle=st.sampled_from([-2e9, 0, 1e3, 1e8]),
    bounds=st.tuples(st.integers(0, 500), st.integers(0, 2000)),
    junk=st.sampled_from([0, 1, 150]),
)
def test_no_spread_of_ids_hides_a_name(runs, idle, bounds, junk):
    names = room([10.0**power for count, power in runs for _ in range(count)], idle)
    names = sorted(set(names))
    start, stop = (names[at][:36] if 0 < at < len(names) else "" for at in bounds)
    others = [f"{name}.{number}" for name in names[::100] for number in range(junk)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(newest, "PAGE", 60)
        since, last = newest.find_newest(Listed(names + others), start, stop, 25)
    wanted = [name for name in names if start < name < (stop or "~")]
    assert [name for name in wanted if since < name <= last][-25:] == wanted[-25:]
    assert since >= start
