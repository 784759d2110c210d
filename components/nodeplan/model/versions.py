"""Kubernetes versions, as Cluster API and the clouds write them."""

import re


def parse_version(version: str | None) -> tuple[int, ...]:
    """Reads major, minor and, if it is given, patch. Empty if this is no version."""
    found = re.match(r"v?(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?", version or "")
    return tuple(int(part) for part in found.groups() if part) if found else ()


def is_older(version: str | None, than: str | None) -> bool:
    """Whether it is older in the parts that both give: 1.33 is no older than 1.33.2, nor newer."""
    ours, theirs = parse_version(version), parse_version(than)
    return ours[: len(theirs)] < theirs[: len(ours)]


def is_earlier_build(version: str | None, than: str | None) -> bool:
    """Orders builds of one patch: a pre-release before the release, +rke2r1 before +rke2r2."""

    def rank(text: str | None) -> tuple[bool, list[str], list[int]]:
        suffix = "".join(re.split(r"(?=[-+])", text or "")[1:])
        is_release = not re.match(r"-(alpha|beta|rc)", suffix)
        return is_release, re.findall(r"\D+", suffix), [*map(int, re.findall(r"\d{1,9}", suffix))]

    ours, theirs = rank(version), rank(than)
    is_comparable = ours[1] == theirs[1] or not (ours[0] and theirs[0])
    return parse_version(version) == parse_version(than) and is_comparable and ours < theirs


def count_minors_between(version: str | None, later: str | None) -> int:
    """Counts minor versions; 0 if either is no version. A major one is beyond any policy."""
    ours, theirs = parse_version(version), parse_version(later)
    return (theirs[0] - ours[0]) * 100 + theirs[1] - ours[1] if ours and theirs else 0


def find_allowed_skew(control_plane: str | None) -> int:
    """How many minor versions a node may be behind a control plane."""
    return 2 if is_older(control_plane, "1.28") else 3


def has_reached(running: str | None, wanted: str | None) -> bool:
    """Whether it runs that version or a later one. A build, such as +rke2r1, must be the same."""
    if not running or is_older(running, wanted):
        return False
    build = re.search(r"[-+].*", wanted or "")
    return is_older(wanted, running) or build is None or running.endswith(build[0])


def add_v_prefix(version: str) -> str:
    return f"v{version}" if version[:1].isdigit() else version
