"""The faces use only what is public, and they alone name commands, flags and buttons."""

import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from engine import IndexReport, SlideScoutError
from engine.cases.patch_sets import SELECTOR_ENCODER
from engine.cli import build_parser, main
from engine.commands.remedies import REMEDIES as COMMANDS
from engine.dashboard.remedies import REMEDIES as BUTTONS
from engine.encoders.table import DEFAULT_ENCODER
from engine.evaluation import slide_methods
from engine.notes import Note, Remedy, worded
from engine.records.experiments import SLIDE_METHODS
from engine.records.strides import STRIDES
from engine.sets.windows import WINDOW
from tests.archive.test_public_surface import command_lines
from tests.support.dashboard_archives import visit, words

ROOT = Path(__file__).parents[2]
FOLDERS = ("pages", "engine/commands", "engine/dashboard", "engine/server")
FACES = {ROOT / "app.py", ROOT / "engine/cli.py"}
FACES |= {path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")}
BELOW = {*(ROOT / "engine").rglob("*.py")} - FACES


def nodes(paths, kind):
    """Nodes of that kind, less docstrings."""
    for path in paths:
        every = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
        docs = {node.value for node in every if isinstance(node, ast.Expr)}
        yield from ((path.name, n) for n in every if isinstance(n, kind) and n not in docs)


def strings_matching(paths, pattern):
    texts = ((name, node.value) for name, node in nodes(paths, ast.Constant))
    return [(name, text) for name, text in texts if type(text) is str and re.search(pattern, text)]


def test_no_face_touches_what_is_private_to_another_object():
    reached = [
        (name, ast.unparse(node))
        for name, node in nodes(FACES, ast.Attribute)
        if re.match("_(?!_)", node.attr) and ast.unparse(node.value) != "self"
    ]
    assert reached == []


def test_no_message_below_the_faces_names_a_command_or_a_flag():
    assert strings_matching(BELOW, r"slidescout [a-z]|[ `(]--[a-z]") == []


def test_no_message_uses_a_private_word():
    private = r"(?i)(?<=[a-z] )(ladder|rung|shortlist)s?\b|(?<=[a-z] )(library|frames|views)\b"
    assert strings_matching(BELOW | FACES, private) == []


def test_no_face_has_another_word_for_a_set_or_a_vector():
    others = r"(?i)\bembeddings?\b(?!_)|\bindexes\b|^index(:|$| to\b)"
    assert strings_matching(FACES, others) == [("contents.py", "index")]  # The command.


def test_every_help_can_be_printed_and_names_the_defaults(capsys):
    for command in (
        line for line in command_lines(build_parser()) if not re.search(" -|argu", line)
    ):
        with pytest.raises(SystemExit) as ended:
            main([*command.split()[1:], "--help"])
        assert ended.value.code == 0
    text = " ".join(capsys.readouterr().out.split())
    assert "'mucin_share>10%'" in text
    assert f"CLAM reads (default: {SELECTOR_ENCODER})" in text
    assert f"timm model (in a new archive: {DEFAULT_ENCODER})" in text


@pytest.mark.parametrize("table", [COMMANDS, BUTTONS])
def test_each_face_words_every_remedy(table):
    assert set(table) == set(Remedy)
    for remedy in Remedy:
        assert worded(Note("Why.", remedy), table) == f"Why. {table[remedy]}"


def test_the_commands_and_flags_that_remedies_name_exist():
    lines = list(command_lines(build_parser()))
    text = " ".join([*COMMANDS.values(), *BUTTONS.values()])
    assert set(re.findall(r"slidescout [a-z-]+", text)) <= set(lines)
    assert set(re.findall(r"--[a-z-]+", text)) <= set(" ".join(lines).split())


def test_one_error_reads_in_each_faces_own_terms(feature_archive, capsys):
    with pytest.raises(SlideScoutError) as raised:
        feature_archive.slide("gone")
    assert raised.value.note.remedy is Remedy.LIST_SLIDES
    main(["similar", "gone", "--json", "--archive", str(feature_archive.path)])
    assert json.loads(capsys.readouterr().out)["error"].endswith(
        "`slidescout slides` lists the ids."
    )
    assert "The Archive page lists" in words(visit(feature_archive, "archive", slide="gone"))


def test_a_stored_note_comes_back_with_its_parts():
    (note,) = IndexReport((), (str(Note("Why.", Remedy.TRAIN)),)).notes
    assert (note.cause, note.remedy) == ("Why.", Remedy.TRAIN)


def test_the_choices_on_offer_are_the_engines():
    assert (*slide_methods.BASELINES, slide_methods.VOTES, *slide_methods.TRAINED) == SLIDE_METHODS
    assert STRIDES[-1] == WINDOW // 2


def test_help_loads_nothing_heavy():
    script = "import sys, engine.cli; engine.cli.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert not {"engine.archive", "duckdb", "scipy", "streamlit", "torch"} & set(loaded)
