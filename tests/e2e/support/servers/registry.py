"""As much of an OCI registry as `helm push` and `helm pull` use, in memory."""

from __future__ import annotations

import hashlib
import re
import uuid
from collections import defaultdict
from urllib.parse import parse_qs, urlsplit

from loopback import Handler, serve

ROUTE = re.compile(r"/v2/(.+)/(blobs/uploads|blobs|manifests|tags)/([^/]*)")

uploads: dict[str, bytes] = defaultdict(bytes)
blobs: dict[str, bytes] = {}
# By repository, and then by tag or digest: the media type and the content.
manifests: dict[str, dict[str, tuple[str, bytes]]] = defaultdict(dict)


def digest_of(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Registry(Handler):
    def answer(self) -> None:
        path = urlsplit(self.path).path
        if not self.logged_in():
            self.refuse(401, "UNAUTHORIZED", "authentication required")
        elif path == "/v2/":
            self.reply(200, {})
        elif route := ROUTE.fullmatch(path):
            name, kind, reference = route.groups()
            routes = {"blobs/uploads": self.upload, "blobs": self.blob, "manifests": self.manifest, "tags": self.tags}
            routes[kind](name, reference)
        else:
            self.reply(404)

    def refuse(self, status: int, code: str, message: str) -> None:
        self.reply(status, {"errors": [{"code": code, "message": message}]})

    def give(self, media_type: str, content: bytes) -> None:
        self.reply(200, content, {"Content-Type": media_type, "Docker-Content-Digest": digest_of(content)})

    def created(self, name: str, kind: str, digest: str) -> None:
        self.reply(201, b"", {"Location": f"/v2/{name}/{kind}/{digest}", "Docker-Content-Digest": digest})

    def upload(self, name: str, session: str) -> None:
        session = session or str(uuid.uuid4())
        uploads[session] += self.body
        claimed = parse_qs(urlsplit(self.path).query).get("digest")
        if not claimed:
            self.reply(202, b"", {"Location": f"/v2/{name}/blobs/uploads/{session}"})
        elif claimed[0] == digest_of(uploads[session]):
            blobs[claimed[0]] = uploads.pop(session)
            self.created(name, "blobs", claimed[0])
        else:
            self.refuse(400, "DIGEST_INVALID", "provided digest did not match uploaded content")

    def blob(self, _name: str, digest: str) -> None:
        if digest in blobs:
            self.give("application/octet-stream", blobs[digest])
        else:
            self.refuse(404, "BLOB_UNKNOWN", "blob unknown to registry")

    def manifest(self, name: str, reference: str) -> None:
        if self.command == "PUT":
            digest = digest_of(self.body)
            manifests[name][reference] = manifests[name][digest] = (self.headers["Content-Type"], self.body)
            self.created(name, "manifests", digest)
        elif reference in manifests[name]:
            self.give(*manifests[name][reference])
        else:
            self.refuse(404, "MANIFEST_UNKNOWN", "manifest unknown")

    def tags(self, name: str, _list: str) -> None:
        if manifests[name]:
            self.reply(200, {"name": name, "tags": sorted(tag for tag in manifests[name] if ":" not in tag)})
        else:
            self.refuse(404, "NAME_UNKNOWN", "repository name not known to registry")


serve(Registry)
