"""A TCP relay on loopback that makes a server seem far away: relay.py PORT ROUND_TRIP_MS.

It prints its own port, and ends when stdin closes.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
import time

CHUNK_BYTES = 1 << 20


async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay: float) -> None:
    """Delays each chunk from its own arrival, so that the distance does not limit the bandwidth."""
    under_way: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with contextlib.suppress(OSError):
            while chunk := await source.read(CHUNK_BYTES):
                under_way.put_nowait((time.monotonic() + delay, chunk))
        under_way.put_nowait((time.monotonic() + delay, b""))

    async def deliver() -> None:
        while not sink.is_closing():
            due, chunk = await under_way.get()
            await asyncio.sleep(due - time.monotonic())
            if not chunk:
                sink.close()
            elif not sink.is_closing():
                sink.write(chunk)

    await asyncio.gather(receive(), deliver())


async def main(port: int, round_trip: float) -> None:
    async def connect(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port, limit=CHUNK_BYTES)
        await asyncio.gather(carry(from_client, to_server, round_trip / 2), carry(from_server, to_client, round_trip / 2))

    server = await asyncio.start_server(connect, "127.0.0.1", 0, limit=CHUNK_BYTES)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]) / 1000))
