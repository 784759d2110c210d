"""The command line of each of the sandbox's processes."""

from __future__ import annotations

import sys
from pathlib import Path

from nodeplan_cli.sandbox.settings import HOST, Settings, pki

ETCD = "etcd"
API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SIMULATOR = "simulated-controllers"

PORTS = {"api": API_SERVER, "webhooks": SIMULATOR}

# Files in the sandbox's directory, whose names etcd wants in the form of a host and a port. The
# API server connects once for each kind, so TLS here would take much of the sandbox's CPU time.
ETCD_SOCKETS = ("etcd-clients:0", "etcd-peers:0")
_CLIENTS, _PEERS = (f"unix://{name}" for name in ETCD_SOCKETS)


def command(name: str, programs: Path, directory: Path, settings: Settings) -> list[str]:
    if name == SIMULATOR:
        return [sys.executable, "-m", "nodeplan_cli.sandbox.simulated", str(directory)]
    flags = {ETCD: _etcd, API_SERVER: _api_server, CONTROLLER_MANAGER: _controller_manager}[name]
    return [str(programs / name), *(f"--{k}={v}" for k, v in flags(directory, settings).items())]


def _etcd(directory: Path, settings: Settings) -> dict[str, object]:
    return {
        "name": "sandbox",
        "data-dir": directory / "etcd",
        "listen-client-urls": _CLIENTS,
        "advertise-client-urls": _CLIENTS,
        "listen-peer-urls": _PEERS,
        "initial-advertise-peer-urls": _PEERS,
        "initial-cluster": f"sandbox={_PEERS}",
        # A lone member need not wait a second to elect itself.
        "heartbeat-interval": 50,
        "election-timeout": 250,
        "logger": "zap",
        "log-level": "error",
    }


def _api_server(directory: Path, settings: Settings) -> dict[str, object]:
    return {
        "bind-address": HOST,
        "secure-port": settings.ports["api"],
        "tls-cert-file": pki(directory, "server.crt"),
        "tls-private-key-file": pki(directory, "server.key"),
        # Without these two it looks for a routable address to publish, and fails offline.
        "advertise-address": HOST,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.96.0.0/24",
        "etcd-servers": _CLIENTS,
        # Or it would keep counting the objects of every kind, for metrics that nobody reads.
        "etcd-count-metric-poll-period": 0,
        "anonymous-auth": "false",
        "token-auth-file": pki(directory, "tokens.csv"),
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": pki(directory, "service-accounts.key"),
        "service-account-signing-key-file": pki(directory, "service-accounts.key"),
        "enable-priority-and-fairness": "false",
        "profiling": "false",
    }


def _controller_manager(directory: Path, settings: Settings) -> dict[str, object]:
    return {
        "kubeconfig": directory / "kubeconfig",
        "controllers": "garbage-collector-controller,namespace-controller",
        "leader-elect": "false",
        "secure-port": 0,
        # Every delete by Pulumi waits for the garbage collector, whose default is 20 a second.
        "kube-api-qps": 2000,
        "kube-api-burst": 4000,
    }
