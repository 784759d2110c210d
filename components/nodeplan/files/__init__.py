"""Reads and writes manifest files as kubectl does. Nothing here imports Pulumi."""

from nodeplan.files.cleaning import declarable
from nodeplan.files.loading import Loaded, load
from nodeplan.files.writing import dump

__all__ = ["Loaded", "declarable", "dump", "load"]
