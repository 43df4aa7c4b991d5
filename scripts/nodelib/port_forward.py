"""A node's end of a port-forward: as much of SPDY/3.1 as the API server passes on from a client."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
import struct
import threading
import zlib
from typing import Callable

# From a namespace, a pod's name and its port to the port on loopback that stands for it.
Router = Callable[[str, str, int], "int | None"]

SYN_STREAM, SYN_REPLY, RST_STREAM, PING = 1, 2, 3, 6
CONTROL, VERSION, FIN = 0x8000_0000, 3, 1
UPGRADE = (
    b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n"
    b"X-Stream-Protocol-Version: portforward.k8s.io\r\n\r\n"
)

# The protocol fixes the dictionary with which headers are compressed.
_WORDS = (
    b"options,head,post,put,delete,trace,accept,accept-charset,accept-encoding,accept-language,accept-ranges,age,"
    b"allow,authorization,cache-control,connection,content-base,content-encoding,content-language,content-length,"
    b"content-location,content-md5,content-range,content-type,date,etag,expect,expires,from,host,if-match,"
    b"if-modified-since,if-none-match,if-range,if-unmodified-since,last-modified,location,max-forwards,pragma,"
    b"proxy-authenticate,proxy-authorization,range,referer,retry-after,server,te,trailer,transfer-encoding,upgrade,"
    b"user-agent,vary,via,warning,www-authenticate,method,get,status,200 OK,version,HTTP/1.1,url,public,set-cookie,"
    b"keep-alive,origin"
)
DICTIONARY = b"".join(struct.pack(">I", len(word)) + word for word in _WORDS.split(b",")) + (
    b"100101201202205206300302303304305306307402405406407408409410411412413414415416417502504505"
    b"203 Non-Authoritative Information204 No Content301 Moved Permanently400 Bad Request401 Unauthorized"
    b"403 Forbidden404 Not Found500 Internal Server Error501 Not Implemented503 Service Unavailable"
    b"Jan Feb Mar Apr May Jun Jul Aug Sept Oct Nov Dec 00:00:00 Mon, Tue, Wed, Thu, Fri, Sat, Sun, GMT"
    b"chunked,text/html,image/png,image/jpg,image/gif,application/xml,application/xhtml+xml,text/plain,"
    b"text/javascript,publicprivatemax-age=gzip,deflate,sdchcharset=utf-8charset=iso-8859-1,utf-,*,enq=0."
)


def read_headers(block: bytes) -> dict[str, str]:
    texts, at = [], 4
    while at < len(block):
        end = at + 4 + int.from_bytes(block[at : at + 4], "big")
        texts.append(block[at + 4 : end].decode())
        at = end
    return dict(zip(texts[::2], texts[1::2]))


class Session:
    """One upgraded connection. A client opens an error stream and then a data stream for each of its own."""

    def __init__(self, client: asyncio.StreamWriter, route: Callable[[int], int | None]) -> None:
        self.client, self.route = client, route
        self.inflate = zlib.decompressobj(zdict=DICTIONARY)
        self.deflate = zlib.compressobj(zdict=DICTIONARY)
        self.error_streams: dict[str, int] = {}
        self.targets: dict[int, asyncio.StreamWriter] = {}
        self.relays: list[asyncio.Task[None]] = []

    def send(self, head: int, payload: bytes, flags: int = 0) -> None:
        self.client.write(struct.pack(">II", head, flags << 24 | len(payload)) + payload)

    def send_control(self, kind: int, payload: bytes) -> None:
        self.send(CONTROL | VERSION << 16 | kind, payload)

    async def serve(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                head, size = struct.unpack(">II", await reader.readexactly(8))
                await self.receive(head, size >> 24, await reader.readexactly(size & 0xFF_FFFF))
        finally:
            for relay in self.relays:
                relay.cancel()
            for target in self.targets.values():
                target.close()

    async def receive(self, head: int, flags: int, payload: bytes) -> None:
        kind, stream = head & 0xFFFF, int.from_bytes(payload[:4], "big")
        if not head & CONTROL:
            if target := self.targets.get(head):
                target.write(payload)
                if flags & FIN:
                    target.write_eof()
        elif kind == SYN_STREAM:
            await self.open(stream, read_headers(self.inflate.decompress(payload[10:])))
        elif kind == RST_STREAM and stream in self.targets:
            self.targets.pop(stream).close()
        elif kind == PING:
            self.send_control(PING, payload)

    async def open(self, stream: int, headers: dict[str, str]) -> None:
        no_headers = self.deflate.compress(bytes(4)) + self.deflate.flush(zlib.Z_SYNC_FLUSH)
        self.send_control(SYN_REPLY, struct.pack(">I", stream) + no_headers)
        if headers["streamtype"] == "error":
            self.error_streams[headers["requestid"]] = stream
            return
        errors = self.error_streams.pop(headers["requestid"])
        try:
            if (port := self.route(int(headers["port"]))) is None:
                raise ConnectionRefusedError("connection refused")
            reader, self.targets[stream] = await asyncio.open_connection("127.0.0.1", port)
        except OSError as error:
            self.send(stream, b"", FIN)
            self.send(errors, f"error forwarding port {headers['port']}: {error}".encode(), FIN)
            return
        self.relays.append(asyncio.create_task(self.relay(reader, stream, errors)))

    async def relay(self, reader: asyncio.StreamReader, stream: int, errors: int) -> None:
        with contextlib.suppress(OSError):
            while data := await reader.read(32 * 1024):
                self.send(stream, data)
                await self.client.drain()
        self.targets.pop(stream, None)
        self.send(stream, b"", FIN)
        self.send(errors, b"", FIN)


def serve(tls: ssl.SSLContext, route: Router) -> int:
    """Answers `POST /portForward/NAMESPACE/POD` in a thread of its own. Gives the port, which is on loopback."""

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
            request = (await reader.readuntil(b"\r\n\r\n")).decode()
            match request.split()[1].partition("?")[0].split("/"):
                case ["", "portForward", namespace, pod]:
                    writer.write(UPGRADE)
                    await Session(writer, lambda port: route(namespace, pod, port)).serve(reader)
                case _:
                    writer.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    async def listen() -> None:
        await (await asyncio.start_server(connected, sock=listener, ssl=tls)).serve_forever()

    listener = socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=asyncio.run, args=[listen()], daemon=True).start()
    return int(listener.getsockname()[1])
