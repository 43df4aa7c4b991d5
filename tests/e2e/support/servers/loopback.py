"""What the test servers share: TLS, logins, a request log, and orders from the test.

The first argument holds the settings as JSON. The server prints its address, answers each line
of further settings on stdin with its request log, and ends when stdin closes.
"""

from __future__ import annotations

import base64
import json
import socket
import socketserver
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any

Json = dict[str, Any]

settings: Json = json.loads(sys.argv[1])
_requests: list[Json] = []


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    body: bytes

    def answer(self) -> None:
        raise NotImplementedError

    @classmethod
    def obey(cls, order: Json) -> None:
        settings.update(order)

    def take(self) -> None:
        self.body = self.read_body()
        self.answer()

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = take

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def logged_in(self) -> bool:
        if "login" not in settings:
            return True
        logins = [base64.b64encode(settings[key].encode()) for key in ("login", "publisher") if key in settings]
        return self.headers.get("Authorization") in [f"Basic {each.decode()}" for each in logins]

    def reply(self, status: int, body: bytes | Json = b"", headers: dict[str, str] | None = None) -> None:
        headers = dict(headers or {})
        if isinstance(body, dict):
            body = json.dumps(body).encode()
            headers["Content-Type"] = "application/json"
        if status == 401:
            headers["WWW-Authenticate"] = 'Basic realm="test"'
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_request(self, code: int | str = 0, size: int | str = 0) -> None:
        # What is not HTTP has no headers.
        if hasattr(self, "headers"):
            request = {"method": self.command or "", "path": self.path, "status": int(code)}
            _requests.append({**request, "authorization": self.headers.get("Authorization")})

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def finish_request(self, request: Any, client_address: Any) -> None:
        speaks_tls = request.recv(1, socket.MSG_PEEK) == b"\x16"
        if speaks_tls != ("certificate" in settings):
            # As Go's servers, and so most registries, answer the wrong protocol.
            request.recv(65536)
            advice = b"" if speaks_tls else b"Client sent an HTTP request to an HTTPS server.\n"
            request.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n" + advice)
        elif not speaks_tls:
            super().finish_request(request, client_address)
        else:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(settings["certificate"], settings["key"])
            if settings.get("client_certificate"):
                tls.load_verify_locations(settings["ca"])
                tls.verify_mode = ssl.CERT_REQUIRED
            with tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # Clients that hang up or distrust the certificate are part of the tests.
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)


def serve(handler: type[Handler]) -> None:
    server = Server(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"127.0.0.1:{server.server_address[1]}", flush=True)
    for line in sys.stdin:
        handler.obey(json.loads(line))
        print(json.dumps(_requests), flush=True)
