"""A stack's config is read by the library."""

from nodeplan.stack.config_files import read_config as read_config
