"""The programs that nodeplan runs, installed into the user's cache on first need.

Asking for what is already there costs a few file look-ups and starts no process.
"""

from nodeplan import PLUGIN_VERSION
from nodeplan_cli.toolchain.cache import Progress, cache_directory
from nodeplan_cli.toolchain.conda import installed_servers, servers, tool
from nodeplan_cli.toolchain.pulumi_cli import (
    Engine,
    bare_engine,
    engine,
    plugin_variables,
    version_of,
)

__all__ = [
    "PLUGIN_VERSION",
    "Engine",
    "Progress",
    "bare_engine",
    "cache_directory",
    "engine",
    "installed_servers",
    "plugin_variables",
    "servers",
    "tool",
    "version_of",
]
