"""An HTTP relay in front of a loopback S3 server, which adds delay and faults.

POST /_relay replaces the faults with the JSON object given, and returns the requests so far:
    delay             seconds added to each round trip
    drop, 409, 503    the chance of losing a reply after the write landed, or of that status
    silent, down      answer nothing, or close at once
    no_conditions     report success where create-if-absent failed
    no_start_after    ignore start-after (unsigned requests only)
    reverse           list in descending order
    hide              leave this key out of the next listing that has it
    once_a_second     answer 429 to a write or delete within a second of the key's last
    create_only       answer 403 to a delete, a write with no condition, or one to a key that exists
    trickle           pass on uploads of over 1 MB at so many bytes a second
    stall             stop halfway through such an upload, for as long as this is set
"""

import asyncio
import json
import random
import re
import sys
import time

faults, log, chance = {}, [], random.Random(7)
written = {}  # when each key last was


async def receive(reader, has_body=True):
    head = await reader.readuntil(b"\r\n\r\n")
    lower, body = head.lower(), b""
    if size := has_body and re.search(rb"\ncontent-length: (\d+)", lower):
        body = await reader.readexactly(int(size[1]))
    elif has_body and b"\ntransfer-encoding: chunked" in lower:
        while size := int(await reader.readline(), 16):
            body += (await reader.readexactly(size + 2))[:-2]
        await reader.readline()
    return head, body


def response(status, body):
    return b"HTTP/1.1 %d Relayed\r\nContent-Length: %d\r\n\r\n%s" % (status, len(body), body)


def tamper(body):
    entries = re.findall(rb"<Contents>.*?</Contents>", body)
    changed = entries[::-1] if faults.get("reverse") else entries
    if (hidden := faults.get("hide", "").encode()) and hidden in body:
        changed = [entry for entry in changed if hidden not in entry]
        del faults["hide"]
    return body.replace(b"".join(entries), b"".join(changed)) if entries else body


def refusal(method, target, head):
    if method not in ("PUT", "DELETE"):
        return None
    if faults.get("once_a_second") and time.monotonic() - written.get(target, -1) < 1:
        return response(429, b"<Error><Code>TooManyRequests</Code></Error>")
    if faults.get("create_only") and (target in written or b"if-none-match" not in head.lower()):
        return response(403, b"<Error><Code>AccessDenied</Code></Error>")
    return None


async def send(writer, head, body):
    if len(body) < 1_000_000 or not ("trickle" in faults or "stall" in faults):
        writer.write(head + body)
        return
    writer.write(head)
    piece = faults.get("trickle", 10_000_000) // 20
    for start in range(0, len(body), piece):
        while faults.get("stall") and start >= len(body) // 2:
            if "stalled" not in log:
                log.append("stalled")
            await asyncio.sleep(0.02)
        writer.write(body[start : start + piece])
        await asyncio.gather(writer.drain(), asyncio.sleep(0.05 if "trickle" in faults else 0))


async def serve(reader, writer):
    back = None
    try:
        while True:
            head, body = await receive(reader)
            method, target = head.decode().split()[:2]
            if target == "/_relay":
                writer.write(response(200, json.dumps(log).encode()))
                faults.clear()
                faults.update(json.loads(body))
                log.clear()
                continue
            log.append(f"{'COPY' if b'x-amz-copy-source' in head else method} {target}")
            if faults.get("silent"):
                await reader.read()
            if faults.get("down") or faults.get("silent"):
                return
            if "delay" in faults:
                await asyncio.sleep(faults["delay"])
            if chance.random() < faults.get("503", 0):
                body = b"" if method == "HEAD" else b"<Error><Code>SlowDown</Code></Error>"
                writer.write(response(503, body))
                continue
            if b"if-none-match" in head.lower() and chance.random() < faults.get("409", 0):
                writer.write(
                    response(409, b"<Error><Code>ConditionalRequestConflict</Code></Error>")
                )
                continue
            if refused := refusal(method, target, head):
                writer.write(refused)
                continue
            if faults.get("no_start_after"):
                head = re.sub(rb"&start-after=[^& ]*", b"", head)
            back = back or await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
            await send(back[1], head, body)
            head, body = await receive(back[0], method != "HEAD")
            if method in ("PUT", "DELETE") and head[9:10] == b"2":
                written[target] = time.monotonic()
            if method == "PUT" and chance.random() < faults.get("drop", 0):
                return
            if head[9:12] == b"412":  # MinIO may close the connection after this
                back[1].close()
                back = None
            if head[9:12] == b"412" and faults.get("no_conditions"):
                writer.write(response(200, b""))
            elif "list-type" in target and ("reverse" in faults or "hide" in faults):
                writer.write(response(int(head[9:12]), tamper(body)))
            elif b"chunked" in head:
                writer.write(response(int(head[9:12]), body))
            else:
                writer.write(head + body)
    except (asyncio.IncompleteReadError, OSError):
        pass
    finally:
        writer.close()
        if back:
            back[1].close()


async def main():
    server = await asyncio.start_server(serve, "127.0.0.1", 0, backlog=512)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(main())
