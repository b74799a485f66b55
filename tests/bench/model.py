"""`run --model`: how soon the model is asked, and what an idle runner takes."""

import random
import time
from pathlib import Path

from apis import Chat
from live import cpu_seconds
from support import Running, eventually
from timing import ONE_FILE, OURS, peak_megabytes, room_of, row, spread

from agenvo import Room


def model():
    for count, program in ((10, OURS), (100_000, OURS), (10, ONE_FILE)):
        room, times = Room(room_of(count, "-model")[0]), []
        room.say("another", "The first say in this room has to list it.", fyi=True)
        options = "run", room.name, "--as=bot", "--max-turns=999", "--model"
        with Chat("Done.") as chat, Running(*options, chat.spec, command=[program]) as runner:
            time.sleep(4)
            for _ in range(100):
                time.sleep(random.uniform(0.03, 0.06))
                began, before = time.perf_counter(), len(chat.requests)
                room.say("person", "Please look.", to="bot")
                eventually(lambda before=before: len(chat.requests) > before)
                times.append(chat.requests[-1].time - began)
            time.sleep(1)
            used = cpu_seconds(runner.process.pid)
            time.sleep(5)
            idle = (cpu_seconds(runner.process.pid) - used) / 5
            status = Path(f"/proc/{runner.process.pid}/status").read_text()
            memory = int(status.split("VmRSS:")[1].split()[0]) // 1024
            peak = peak_megabytes(runner.process.pid)
        where = f"room of {count:,}" + ", one file" * (program == ONE_FILE)
        row(f"{where}: from the start of `say` to the model's request", spread(times))
        row(f"{where}: an idle runner", f"{memory} MB, peak {peak}; {idle:.2%} of a core")
