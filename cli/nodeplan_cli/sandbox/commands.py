"""The command line of each of the sandbox's processes."""

from __future__ import annotations

import sys
from pathlib import Path

from nodeplan_cli.sandbox.settings import HOST, Settings, locate_credential

ETCD = "etcd"
API_SERVER = "kube-apiserver"
CONTROLLER_MANAGER = "kube-controller-manager"
SIMULATOR = "simulated-controllers"
PROCESSES = (ETCD, API_SERVER, CONTROLLER_MANAGER, SIMULATOR)

PORTS = {"api": API_SERVER, "webhooks": SIMULATOR}

# Files in the sandbox's directory, whose names etcd wants in the form of a host and a port. The
# API server connects once for each kind, so TLS here would take much of the sandbox's CPU time.
ETCD_SOCKETS = ("etcd-clients:0", "etcd-peers:0")
_CLIENTS, _PEERS = (f"unix://{name}" for name in ETCD_SOCKETS)


def make_command(name: str, programs: Path, directory: Path, settings: Settings) -> list[str]:
    if name == SIMULATOR:
        return [sys.executable, "-m", "nodeplan_cli.sandbox.simulated", str(directory)]
    etcd = {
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
    api_server = {
        "bind-address": HOST,
        "secure-port": settings.ports["api"],
        "tls-cert-file": locate_credential(directory, "server.crt"),
        "tls-private-key-file": locate_credential(directory, "server.key"),
        # Without these two it looks for a routable address to publish, and fails offline.
        "advertise-address": HOST,
        "endpoint-reconciler-type": "none",
        "service-cluster-ip-range": "10.96.0.0/24",
        "etcd-servers": _CLIENTS,
        # Or it would keep counting the objects of every kind, for metrics that nobody reads.
        "etcd-count-metric-poll-period": 0,
        "anonymous-auth": "false",
        "token-auth-file": locate_credential(directory, "tokens.csv"),
        "authorization-mode": "RBAC",
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": locate_credential(directory, "service-accounts.key"),
        "service-account-signing-key-file": locate_credential(directory, "service-accounts.key"),
        "enable-priority-and-fairness": "false",
        "profiling": "false",
    }
    controller_manager = {
        "kubeconfig": directory / "kubeconfig",
        "controllers": "garbage-collector-controller,namespace-controller",
        "leader-elect": "false",
        "secure-port": 0,
        # Every delete by Pulumi waits for the garbage collector, whose default is 20 a second.
        "kube-api-qps": 2000,
        "kube-api-burst": 4000,
    }
    flags = {ETCD: etcd, API_SERVER: api_server, CONTROLLER_MANAGER: controller_manager}[name]
    return [str(programs / name), *(f"--{flag}={value}" for flag, value in flags.items())]
