"""Loopback servers: one that says who is asking, an OIDC issuer on it, and two kinds of proxy."""

import base64
import contextlib
import json
import select
import socket
import socketserver
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

REMOTE = "api.cluster.invalid"
"""No resolver knows it; the proxies take it for the loopback address."""


def jwt(subject, lifetime):
    claims = json.dumps({"sub": subject, "exp": 4e9 if lifetime > 0 else time.time() + lifetime})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.x"


class Echo(ThreadingHTTPServer):
    """`script` holds raw HTTP answers, which are given first."""

    def __init__(self, certificate=None, clients=None):
        super().__init__(("127.0.0.1", 0), _Echo)
        self.script, self.paths, self.connections = [], [], 0
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            certificate.configure_cert(context)
            if clients:
                clients.configure_trust(context)
                context.verify_mode = ssl.CERT_OPTIONAL
            self.socket = context.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )

    def handle_error(self, request, client_address):
        """A client that distrusts the certificate hangs up."""


class _Echo(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.server.connections += 1
        super().setup()

    def do_GET(self):
        self.server.paths.append(self.path)
        if self.server.script:
            self.close_connection = True
            return self.wfile.write(self.server.script.pop(0))
        if self.path.endswith("/openid-configuration"):
            return self.answer({"token_endpoint": f"{self.server.url}/token"})
        peer = self.connection.getpeercert() if self.server.url.startswith("https") else None
        headers = sorted(
            (name.lower(), value)
            for name, value in self.headers.items()
            if name.lower().startswith(("authorization", "impersonate"))
        )
        serial = peer and peer["serialNumber"]
        return self.answer({"kind": "Echo", "path": self.path, "peer": serial, "headers": headers})

    do_DELETE = do_GET

    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if form.get("client_id") != ["fleet"] or form["refresh_token"] != ["good"]:
            return self.answer({"error": "invalid_grant"}, 400)
        tokens = {"access_token": "a", "id_token": jwt("renewed", 1), "refresh_token": "next"}
        return self.answer(tokens)

    def answer(self, value, status=200):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class Tunnel(socketserver.ThreadingTCPServer):
    """Speaks CONNECT and SOCKS5, and connects to nothing but the loopback address."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.address, self.targets = f"127.0.0.1:{self.server_address[1]}", []


class _Tunnel(socketserver.BaseRequestHandler):
    def handle(self):
        client = self.request
        if (greeting := client.recv(4096)).startswith(b"\x05"):
            client.sendall(b"\x05\x00")
            port, agreed = int.from_bytes(client.recv(4096)[-2:]), b"\x05\0\0\x01" + bytes(6)
        else:
            port, agreed = int(greeting.split()[1].split(b":")[1]), b"HTTP/1.1 200 OK\r\n\r\n"
        self.server.targets.append(port)
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
            client.sendall(agreed)
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)


@contextlib.contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
