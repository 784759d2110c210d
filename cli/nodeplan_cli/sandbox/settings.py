"""What a sandbox keeps over `down` and `up`: its ports, tokens and certificates."""

from __future__ import annotations

import base64
import json
import random
import secrets
import socket
from collections.abc import Collection
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nodeplan_cli.sandbox import CONTEXT

HOST = "127.0.0.1"
ADMIN = "sandbox-admin"
SIMULATOR = "sandbox-simulator"

# Below the range that systems give to outgoing connections, one of which could otherwise take
# a port while its server is down.
_PORTS = range(20_000, 32_000)


@dataclass
class Settings:
    tokens: dict[str, str]
    ports: dict[str, int] = field(default_factory=dict)
    controllers: bool = True
    installed: str = ""
    """A digest of the CRDs and webhooks that were last installed."""
    seeded: bool = False

    def url(self, port: str) -> str:
        return f"https://{HOST}:{self.ports[port]}"

    def save(self, directory: Path) -> None:
        _write(settings_file(directory), json.dumps(asdict(self), indent=2))

    @classmethod
    def load(cls, directory: Path) -> Settings:
        return cls(**json.loads(settings_file(directory).read_bytes()))


def settings_file(directory: Path) -> Path:
    return directory / "sandbox.json"


def pki(directory: Path, name: str) -> Path:
    return directory / "pki" / name


def create(directory: Path) -> Settings:
    """Make the credentials of a new sandbox."""
    import trustme

    (directory / "pki").mkdir(mode=0o700, exist_ok=True)
    authority = trustme.CA(organization_name=CONTEXT)
    certificate = authority.issue_cert(HOST, "localhost")
    _write(pki(directory, "server-ca.crt"), authority.cert_pem.bytes().decode())
    _write(pki(directory, "server.crt"), certificate.cert_chain_pems[0].bytes().decode())
    _write(pki(directory, "server.key"), certificate.private_key_pem.bytes().decode())
    _write(pki(directory, "service-accounts.key"), trustme.CA().private_key_pem.bytes().decode())
    tokens = {user: secrets.token_urlsafe(32) for user in (ADMIN, SIMULATOR)}
    rows = [f"{token},{user},{user},system:masters\n" for user, token in tokens.items()]
    _write(pki(directory, "tokens.csv"), "".join(rows))
    return Settings(tokens)


def authority_data(directory: Path) -> str:
    return base64.b64encode(pki(directory, "server-ca.crt").read_bytes()).decode()


def write_kubeconfig(directory: Path, settings: Settings) -> None:
    import yaml

    cluster = {
        "server": settings.url("api"),
        "certificate-authority-data": authority_data(directory),
    }
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": CONTEXT,
        "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": CONTEXT}}],
        "clusters": [{"name": CONTEXT, "cluster": cluster}],
        "users": [{"name": CONTEXT, "user": {"token": settings.tokens[ADMIN]}}],
    }
    _write(directory / "kubeconfig", yaml.safe_dump(kubeconfig, sort_keys=False))


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


def free_port(besides: Collection[int]) -> int:
    candidates = random.SystemRandom().sample(_PORTS, 500)
    return next(port for port in candidates if port not in besides and is_free(port))


def _write(path: Path, text: str) -> None:
    """Replace a file in one step, readable by its owner alone."""
    draft = path.with_name(f".{path.name}.new")
    draft.touch(mode=0o600)
    draft.write_text(text)
    draft.replace(path)
