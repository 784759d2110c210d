"""The HTTPS server behind admission and conversion, and the objects that register it."""

from __future__ import annotations

import base64
import json
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer

from nodeplan_cli.sandbox import settings
from nodeplan_cli.sandbox.client import ApiError, Client, Object, Resource
from nodeplan_cli.sandbox.simulated import conversion
from nodeplan_cli.sandbox.simulated.admission import HOOKS, Hook, Review
from nodeplan_cli.sandbox.simulated.objects import merge

_REASONS = {400: "BadRequest", 403: "Forbidden", 422: "Invalid"}


def make_client_config(directory: Path, path: str) -> Object:
    url = settings.Settings.load(directory).url("webhooks")
    return {"url": f"{url}/{path}", "caBundle": settings.encode_authority(directory)}


def make_registrations(directory: Path, *, enabled: bool) -> Iterator[Object]:
    for sort in ("Mutating", "Validating"):
        resource = Resource.of("admissionregistration.k8s.io/v1", f"{sort}WebhookConfiguration")
        hooks = [
            _make_entry(directory, hook) for hook in HOOKS if hook.mutating == (sort == "Mutating")
        ]
        yield resource.new("nodeplan-simulated") | {"webhooks": hooks if enabled else []}


def _make_entry(directory: Path, hook: Hook) -> Object:
    rules = [
        {
            "apiGroups": [resource.group],
            "apiVersions": [resource.api_version.partition("/")[2]],
            "resources": [resource.plural],
            "operations": list(hook.operations),
        }
        for resource in hook.resources
    ]
    conditions = [{"name": "applies", "expression": hook.only_if}] if hook.only_if else []
    return {
        "name": hook.name,
        "clientConfig": make_client_config(directory, hook.name),
        "rules": rules,
        "matchPolicy": hook.match_policy,
        "matchConditions": conditions,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "timeoutSeconds": 30,
    }


def _admit(hook: Hook, request: Object, client: Client) -> Object:
    review = Review(request["object"], request.get("oldObject"), client)
    try:
        changed = merge(review.new, hook.judge(review) or {})
    except ApiError as denial:
        status = {"code": denial.code, "reason": _REASONS[denial.code], "message": denial.message}
        return {"allowed": False, "status": status}
    response: Object = {"allowed": True}
    if operations := [
        {"op": "add", "path": f"/{key}", "value": value}
        for key, value in changed.items()
        if value != review.new.get(key)
    ]:
        patch = base64.b64encode(json.dumps(operations).encode()).decode()
        response |= {"patchType": "JSONPatch", "patch": patch}
    return response


def _convert(request: Object) -> Object:
    objects = [conversion.convert(obj, request["desiredAPIVersion"]) for obj in request["objects"]]
    return {"convertedObjects": objects, "result": {"status": "Success"}}


def serve(directory: Path, client: Client, is_ready: Callable[[], bool]) -> None:
    hooks = {hook.name: hook for hook in HOOKS}

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True
        wbufsize = -1

        def do_GET(self) -> None:
            self._answer({"ready": is_ready()})

        def do_POST(self) -> None:
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            hook = hooks.get(self.path.partition("?")[0].lstrip("/"))
            response = _admit(hook, request, client) if hook else _convert(request)
            self._answer(review | {"response": {"uid": request["uid"], **response}})

        def _answer(self, body: Object) -> None:
            content = json.dumps(body).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def handle(self) -> None:
            with suppress(OSError):  # The API server hung up.
                super().handle()

    class Server(ThreadingTCPServer):
        allow_reuse_address = True
        daemon_threads = True
        request_queue_size = socket.SOMAXCONN

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(
        settings.locate_credential(directory, "server.crt"),
        settings.locate_credential(directory, "server.key"),
    )
    port = settings.Settings.load(directory).ports["webhooks"]
    with Server((settings.HOST, port), Handler) as server:
        # Each connection then shakes hands in its own thread.
        server.socket = tls.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
        server.serve_forever()
