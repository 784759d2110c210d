"""Tools for working on this repository. They are not in the wheel."""
