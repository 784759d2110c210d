"""A TCP proxy that delays everything, to put a network between a tool and the API server."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import yaml


@contextmanager
def distant(kubeconfig: Path, round_trip: float) -> Iterator[Path]:
    """A kubeconfig for the same cluster, `round_trip` seconds away. TLS passes through."""
    config = yaml.safe_load(kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    target = urlsplit(cluster["server"])

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await asyncio.sleep(round_trip)  # TCP's own handshake.
        far_reader, far_writer = await asyncio.open_connection(target.hostname, target.port)
        await asyncio.gather(
            _relay(reader, far_writer, round_trip / 2), _relay(far_reader, writer, round_trip / 2)
        )

    loop = asyncio.new_event_loop()
    server = loop.run_until_complete(asyncio.start_server(connect, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    cluster["server"] = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    (file := kubeconfig.with_name("kubeconfig-distant")).write_text(yaml.safe_dump(config))
    try:
        yield file
    finally:
        loop.call_soon_threadsafe(server.close)


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    """Each chunk is late by the same time, however many are under way."""
    queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with suppress(OSError):
            while chunk := await reader.read(1 << 16):
                queue.put_nowait((time.monotonic() + delay, chunk))
        queue.put_nowait((time.monotonic() + delay, b""))

    receiving = asyncio.ensure_future(receive())
    while True:
        due, chunk = await queue.get()
        await asyncio.sleep(due - time.monotonic())
        if not chunk or writer.is_closing():
            break
        writer.write(chunk)
    writer.close()
    receiving.cancel()
