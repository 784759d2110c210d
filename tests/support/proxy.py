"""A loopback proxy in front of a test's API server, which can be made to misbehave."""

import base64
import contextlib
import json
import ssl
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx2
import trustme
import yaml


class Proxy(ThreadingHTTPServer):
    """`fault(method, path, token)` gives an HTTP status to answer with, "drop", or None.

    With "lose", the request reaches the server, and its reply is lost to a 504.
    `aliases` has, for a text that the server holds, such as a UID, what clients know it as.
    """

    def __init__(self, cluster):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.fault = lambda method, path, token: None
        self.requests, self.faults, self.aliases = [], Counter(), {}
        self._config = yaml.safe_load(cluster.kubeconfig.read_text())
        target = self._config["clusters"][0]["cluster"]
        trusted = base64.b64decode(target["certificate-authority-data"]).decode()
        self.upstream = httpx2.Client(
            base_url=target["server"],
            verify=ssl.create_default_context(cadata=trusted),
            headers={"Authorization": f"Bearer {self._config['users'][0]['user']['token']}"},
            timeout=None,
            trust_env=False,
        )
        self._authority = trustme.CA()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._authority.issue_cert("127.0.0.1").configure_cert(context)
        self.socket = context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )

    def kubeconfig(self, path, user=None):
        self._config["clusters"][0]["cluster"] = {
            "server": f"https://127.0.0.1:{self.server_port}",
            "certificate-authority-data": base64.b64encode(
                self._authority.cert_pem.bytes()
            ).decode(),
        }
        self._config["users"][0]["user"] = user or {"token": "any"}
        path.write_text(yaml.safe_dump(self._config))
        return str(path)

    def handle_error(self, request, client_address):
        """Clients hang up on watches all the time."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.requests.append((self.command, self.path))
        if fault := self.server.fault(self.command, self.path, token):
            self.server.faults[fault] += 1
            if fault != "lose":
                return self.refuse(fault)
        for real, alias in self.server.aliases.items():
            body = body.replace(alias.encode(), real.encode())
        headers = {
            name: self.headers[name] for name in ("Accept", "Content-Type") if self.headers[name]
        }
        with self.server.upstream.stream(
            self.command, self.path, content=body, headers=headers | {"Accept-Encoding": ""}
        ) as reply:
            if fault:
                return self.refuse(504)
            self.send_response(reply.status_code)
            self.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in self.aliased(reply) if self.server.aliases else reply.iter_bytes():
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        return None

    def aliased(self, reply):
        """In pieces that cut no text in two: a watch's events, or else the whole reply."""
        events = (f"{line}\n".encode() for line in reply.iter_lines())
        for piece in events if "watch=" in self.path else filter(None, [reply.read()]):
            for real, alias in self.server.aliases.items():
                piece = piece.replace(real.encode(), alias.encode())
            yield piece

    def refuse(self, fault):
        self.close_connection = True
        if fault == "drop":
            return
        status = {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": fault}
        body = json.dumps(status | {"message": f"the proxy says {fault}"}).encode()
        self.send_response(fault)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        if fault == 429:
            self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward


@contextlib.contextmanager
def proxy_for(cluster):
    with Proxy(cluster) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
