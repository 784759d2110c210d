"""Ways to write a credential. Each holds a canary, which no output and no file may show."""

import base64
import itertools
import json

CANARY = "c4nary"
_NUMBERS = itertools.count(100)


def canary():
    """Each is its own, or masking one in prose would cover for the rest."""
    return f"{CANARY}{next(_NUMBERS)}"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def patch(path, value):
    return {"op": "add", "path": path, "value": value}


BOOT = {
    "preKubeadmCommands": [
        "swapoff -a",
        f"kubeadm join 10.0.0.1:6443 --token {canary()}",
        f"docker login -u ci -p {canary()} registry.example.com",
        f"curl -u ci:{canary()} -O https://mirror.example.com/agent",
        f"echo ops:{canary()} | chpasswd",
        f"PIN={canary()} enrol",
        f"PIN='a {canary()} b' enrol",
    ],
    "postKubeadmCommands": ["cat > /etc/pin <<EOF", canary(), "EOF"],
    "bootCommands": ["enrol \\", canary()],
    "files": [{"path": "/etc/agent/pin", "content": canary()}],
    "users": [{"name": "ops", "passwd": canary()}],
    "joinConfiguration": {"discovery": {"bootstrapToken": {"token": canary()}}},
    "ignition": {"containerLinuxConfig": {"additionalConfig": canary()}},
}
PROVIDER = {
    "userData": f"{canary()}\r\n\n",
    "osProfile": {"adminPassword": canary(), "customData": canary()},
    "rootPass": canary(),
    "vmExtensions": [{"name": "setup", "protectedSettings": {"anything": canary()}}],
    "extension": {"commandToExecute": f"setup.exe {canary()}"},
    "metadata": [
        {"key": "windows-startup-script-ps1", "value": f"net user ops {canary()}"},
        {"key": "sysprep-specialize-script-cmd", "value": canary()},
    ],
    "imageUrl": f"https://store.example.com/disk.vhd?sv=2024&sig={canary()}",
    "proxy": f"http://ops:{canary()}@proxy.example.com:3128",
    "unheardOf": f"first line\n{canary()}",
    "serviceAccount": encoded(json.dumps({"private_key": canary()})),
    "container": {"command": ["login", canary()], "args": [canary()]},
    "write_files": {"/etc/pin": canary()},
    "auth": {"client_secret": canary(), "secretAccessKey": canary(), "sasKey": canary()},
    "options": f"--password {canary()}",
    "agent": {"extraEnv": {"PIN": canary()}, "env": [{"name": "PIN", "value": canary()}]},
    "vendorData": canary(),
    "customVMXKeys": {"guestinfo.ignition.config.data": canary(), "guestinfo.metadata": canary()},
    "dockerConfigJson": canary(),
    "upstream": f"ops:{canary()}@proxy.example.com:3128",
    "query": f"sv=2024&sig={canary()}",
    "notify": f"https://hooks.example.com/services/{canary()}",
    "forge": f"ghp_{canary()}{'a' * 27}",
    "join": f"abc123.{canary()}0000000",
    "oldLines": f"first line\r{canary()}",
}
TALOS = {
    "configPatches": [
        patch("/machine/files/-", {"path": "/var/pin", "op": "create", "content": canary()}),
        patch("/machine/files/0/content", canary()),
        patch("/cluster/inlineManifests", [{"name": "a", "contents": canary()}]),
        patch("/machine/ca/key", canary()),
        patch("/machine/env", {"PIN": canary()}),
        patch("/machine/env/PIN", canary()),
    ],
    "strategicPatches": [
        f"machine:\n  files:\n  - path: /var/other\n    content: {canary()}\n",
        f"machine: {{}}  # {canary()}",
    ],
}
