"""What a sandbox keeps over `down` and `up`: its ports, tokens and certificates."""

from __future__ import annotations

import base64
import random
import secrets
import socket
from collections.abc import Collection
from pathlib import Path

import msgspec

from nodeplan_cli.sandbox import CONTEXT

HOST = "127.0.0.1"
ADMIN = "sandbox-admin"
SIMULATOR = "sandbox-simulator"

# Below the range that systems give to outgoing connections, one of which could otherwise take
# a port while its server is down.
_PORTS = range(20_000, 32_000)


class Settings(msgspec.Struct):
    tokens: dict[str, str]
    ports: dict[str, int] = msgspec.field(default_factory=dict)
    controllers: bool = True
    installed: str = ""
    """A digest of the CRDs and webhooks that were last installed."""
    seeded: bool = False

    def url(self, port: str) -> str:
        return f"https://{HOST}:{self.ports[port]}"

    def save(self, directory: Path) -> None:
        _write(locate_settings(directory), msgspec.json.encode(self))

    @classmethod
    def load(cls, directory: Path) -> Settings:
        return msgspec.json.decode(locate_settings(directory).read_bytes(), type=cls)


def locate_settings(directory: Path) -> Path:
    return directory / "sandbox.json"


def locate_credential(directory: Path, name: str) -> Path:
    return directory / "pki" / name


def create(directory: Path) -> Settings:
    """Make the credentials of a new sandbox."""
    import trustme

    (directory / "pki").mkdir(mode=0o700, exist_ok=True)
    authority = trustme.CA(organization_name=CONTEXT)
    certificate = authority.issue_cert(HOST, "localhost")
    _write(locate_credential(directory, "server-ca.crt"), authority.cert_pem.bytes())
    _write(locate_credential(directory, "server.crt"), certificate.cert_chain_pems[0].bytes())
    _write(locate_credential(directory, "server.key"), certificate.private_key_pem.bytes())
    _write(
        locate_credential(directory, "service-accounts.key"), trustme.CA().private_key_pem.bytes()
    )
    tokens = {user: secrets.token_urlsafe(32) for user in (ADMIN, SIMULATOR)}
    rows = [f"{token},{user},{user},system:masters\n" for user, token in tokens.items()]
    _write(locate_credential(directory, "tokens.csv"), "".join(rows).encode())
    return Settings(tokens)


def encode_authority(directory: Path) -> str:
    return base64.b64encode(locate_credential(directory, "server-ca.crt").read_bytes()).decode()


def write_kubeconfig(directory: Path, settings: Settings) -> None:
    import yaml

    cluster = {
        "server": settings.url("api"),
        "certificate-authority-data": encode_authority(directory),
    }
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": {"token": settings.tokens[ADMIN]}}],
    }
    _write(directory / "kubeconfig", yaml.safe_dump(kubeconfig, sort_keys=False).encode())


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def find_free_port(besides: Collection[int]) -> int:
    candidates = random.SystemRandom().sample(_PORTS, 500)
    return next(port for port in candidates if port not in besides and is_free(port))


def _write(path: Path, content: bytes) -> None:
    """Replace a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    draft.replace(path)
