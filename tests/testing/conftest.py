import sys

import pytest

from nodeplan.kinds import registry


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs entry points, as pip would, and the modules given as source."""

    def forget():
        for each in vars(registry).values():
            getattr(each, "cache_clear", lambda: None)()

    def install(points, **modules):
        info = tmp_path / "outside-1.0.dist-info"
        info.mkdir(exist_ok=True)
        (info / "METADATA").write_text("Name: outside\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[nodeplan.families]\n{points}\n")
        for name, source in modules.items():
            (tmp_path / f"{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        forget()

    yield install
    monkeypatch.undo()
    for file in tmp_path.glob("*.py"):
        sys.modules.pop(file.stem, None)
    forget()
