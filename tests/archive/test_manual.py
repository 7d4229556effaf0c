"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

from engine import Region
from engine.cli import build_parser, main
from engine.exchange.tables import read_label_table
from tests.support.archives import cut, pixels_of, write_cohort, write_slide

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language=r"\w*"):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"))
    return [code for tag, code in found if re.fullmatch(language, tag)]


def commands(page, language=r"\w*"):
    lines = re.findall(
        r"(?m)^(?:slidescout|python run\.py) ([^[\n]*)$", "\n".join(blocks(page, language))
    )
    parsed = [shlex.split(line, comments=True) for line in lines]
    return [words for words in parsed if words and words[0] not in ("test", "install", "lock")]


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    """The files that the examples name."""
    shutil.move(write_cohort(tmp_path / "slides") / "labels.csv", tmp_path)
    screenshot = cut(pixels_of("node-2", 500), Region(250, 250, 300, 260, 25))
    Image.fromarray(screenshot).save(tmp_path / "screenshot.png")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLIDESCOUT_HOME", str(tmp_path / "home"))
    return tmp_path


def test_the_readme_finds_a_screenshot_in_your_own_slides(users_folder, capsys):
    assert [main(words) for words in commands(ROOT / "README.md", "sh")] == [0, 0]
    assert re.search(r"same +node-2 +diffuse lymphoma", capsys.readouterr().out)


@pytest.mark.usefixtures("brief_training")
def test_the_python_examples_run(users_folder, capsys):
    names = {}
    exec("\n".join(blocks(ROOT / "docs/command-line-and-python.md", "python")), names)
    assert capsys.readouterr().out.startswith("node-2 True")
    assert names["slide"].slide_id not in {hit.slide_id for hit in names["elsewhere"].hits}
    assert names["cases"].hits


def test_the_contributors_example_runs(users_folder):
    exec(*blocks(ROOT / "docs/contributing.md", "python"), {})
    assert main(["index", "slide.tif"]) == 0


def run_small(page):
    """The exit status of each of a page's commands, with later flags that make it brief."""
    brief = {
        "evaluate regions": "--count 1 --methods dense urica",
        "evaluate slides": "--methods mean",
        "calibrate": "--samples 2 --scales 2 --sweep-slides 2 --sweep-queries 1",
    }
    return [
        main([*words, *(brief.get(" ".join(words[:2])) or brief.get(words[0], "")).split()])
        for words in commands(ROOT / "docs" / page)
    ]


@pytest.mark.usefixtures("brief_training")
def test_the_slide_search_commands_run(users_folder, capsys):
    (users_folder / "slides/colon-2.tif").rename(users_folder / "slides/case-17.tif")
    table = users_folder / "labels.csv"
    table.write_text(table.read_text().replace("colon-2", "case-17"))
    write_slide(users_folder, "colon-2", 560).rename("new-case.svs")
    assert run_small("slide-search.md") == [0] * 4
    assert "new-case.svs: predicted adenocarcinoma" in capsys.readouterr().out


def test_the_concept_examples_run(users_folder, capsys):
    exec(*blocks(page := ROOT / "docs/concepts.md", "python"), {})
    assert "too few to tell" in capsys.readouterr().out
    assert [main([*words, "--archive", "archive"]) for words in commands(page, "")] == [0] * 4
    found = capsys.readouterr().out.rpartition("screenshot.png")[2]
    assert "node-2" in found and "colon-1" not in found
    assert (users_folder / "outlines/node-2.geojson").is_file()


def test_the_evaluation_commands_run(users_folder, capsys):
    table = users_folder / "labels.csv"
    rows = table.read_text().splitlines()
    hospitals = ["hospital", *"ABABA"]
    table.write_text("\n".join(map(",".join, zip(rows, hospitals, strict=True))))
    assert main(["index", "slides", "--labels", str(table)]) == 0
    assert run_small("evaluation.md") == [0] * 5
    assert "Search now uses dense-resnet18" in capsys.readouterr().err


def test_the_example_table_reads_as_the_manual_says(tmp_path):
    (text,) = blocks(ROOT / "docs/tables-and-annotations.md", "csv")
    (tmp_path / "labels.csv").write_text(text)
    (row,) = read_label_table(tmp_path / "labels.csv").rows
    assert (row.names, row.labels.mpp, row.labels.columns) == (("007",), 0.25, {"stain": "HE"})


def test_every_module_that_the_manual_names_exists():
    named = {
        name for page in PAGES for name in re.findall(r"`([\w/]+\.py)`", page.read_text("utf-8"))
    }
    present = [path.as_posix() for path in ROOT.glob("[!.]*/**/*.py")] + ["/app.py", "/run.py"]
    assert len(named) > 20
    assert {name for name in named if not any(p.endswith(f"/{name}") for p in present)} == set()


def test_every_control_that_the_guides_name_is_in_the_dashboard():
    folders = (ROOT / name for name in ("pages", "engine/dashboard", "engine/server"))
    files = [path for one in folders for path in one.rglob("*") if path.suffix in (".py", ".html")]
    source = "".join(path.read_text("utf-8") for path in (ROOT / "app.py", *files))
    guides = " ".join((ROOT / "docs/guides.md").read_text("utf-8").split())
    worded_as_they_run = {"Measure 35 slides", "Search this box", "✓", "✕"}
    named = set(re.findall(r"\*\*(.+?)\*\*", guides)) - worded_as_they_run
    assert len(named) > 40
    assert {name for name in named if name not in source} == set()


def test_every_command_in_the_manual_parses():
    examples = [words for page in PAGES for words in commands(page)]
    assert len(examples) >= 10
    for words in examples:
        assert callable(build_parser().parse_args(words).handler)


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
