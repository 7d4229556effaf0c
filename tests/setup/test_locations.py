from pathlib import Path

from engine.locations import app_folder, default_archive, demo_archive

ROOT = Path(__file__).resolve().parents[2]


def test_a_checkout_keeps_its_archives_in_data(monkeypatch):
    monkeypatch.delenv("SLIDESCOUT_HOME", raising=False)
    assert (default_archive(), demo_archive()) == (ROOT / "data/archive", ROOT / "data/demo")
    assert app_folder() == ROOT


def test_slidescout_home_moves_both(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLIDESCOUT_HOME", "lab")
    home = tmp_path.resolve() / "lab"
    assert (default_archive(), demo_archive()) == (home / "archive", home / "demo")
