"""Passes requests on to the API server, except those that the test has chosen to spoil."""

from __future__ import annotations

import contextlib
import http.client
import socket
import ssl
import struct
import threading
from http import HTTPStatus
from typing import Iterator

from loopback import Handler, Json, serve, settings

HOP_HEADERS = {"connection", "content-length", "date", "host", "transfer-encoding"}

upstream_tls = ssl.create_default_context(cafile=settings["ca"])
upstream_tls.load_cert_chain(*settings["user"])
faults: list[Json] = []
faults_lock = threading.Lock()


class Proxy(Handler):
    @classmethod
    def obey(cls, order: Json) -> None:
        with faults_lock:
            if "inject" in order:
                faults.append(order["inject"])
            if "prefix" in order:
                settings["prefix"] = order["prefix"]

    def next_fault(self) -> str | Json | None:
        with faults_lock:
            for each in faults:
                if each["times"] and each["method"] in ("", self.command) and each["path"] in self.path:
                    each["times"] -= 1
                    return each["fault"]
        return None

    def answer(self) -> None:
        fault = self.next_fault()
        if not self.path.startswith(settings.get("prefix", "")):
            self.reply(404, b"no such cluster")
        elif fault is None:
            self.relay()
        elif isinstance(fault, dict):
            status = HTTPStatus(fault["Status"])
            failure = {"status": "Failure", "reason": status.phrase.replace(" ", ""), "message": status.phrase}
            self.reply(status, {"apiVersion": "v1", "kind": "Status", "code": status.value, **failure})
        elif fault == "DeletedBefore":
            with self.upstream("DELETE") as response:
                response.read()
            self.relay()
        else:
            self.drop(fault)

    @contextlib.contextmanager
    def upstream(self, method: str) -> Iterator[http.client.HTTPResponse]:
        host = settings["upstream"].removeprefix("https://")
        headers = {name: value for name, value in self.headers.items() if name.lower() not in HOP_HEADERS}
        with contextlib.closing(http.client.HTTPSConnection(host, context=upstream_tls)) as connection:
            path = self.path.removeprefix(settings.get("prefix", ""))
            connection.request(method, path, self.body or None, headers)
            yield connection.getresponse()

    def relay(self) -> None:
        with self.upstream(self.command) as response:
            self.send_response(response.status)
            for name, value in response.getheaders():
                if name.lower() not in HOP_HEADERS:
                    self.send_header(name, value)
            if response.length == 0:
                self.send_header("Content-Length", "0")
                self.end_headers()
                return
            # In chunks as they come, for watches.
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            while chunk := response.read1(65536):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")

    def drop(self, fault: str) -> None:
        if fault == "ResetAfter":
            with self.upstream(self.command) as response:
                response.read()
        self.log_request(0)
        if fault == "Hang":
            self.rfile.read()
        # Closing a socket that may not linger sends a reset.
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True


serve(Proxy)
