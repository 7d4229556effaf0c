"""Whatever is done, in whatever order, each slide has its own patient and diagnosis or none."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, note, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from engine import Archive, SlideLabels
from tests.support.cohorts import Features, Scans, write_table
from tests.support.dying import KILLED

FOLDERS = ("b1", "b2")
NAMES = [f"{folder}/{stem}" for folder in FOLDERS for stem in ("1", "2", "x")]
# Two patients of each diagnosis, whom no action touches, so that training is never refused.
TEACHERS = [f"teaching/t{number}" for number in range(4)]
PICKS, EITHER = range(12), (False, True)
# Each action, how often it comes in a round, and the choices for its arguments.
ACTIONS = [
    ("scan", 3, NAMES),
    ("rename_or_swap", 3, NAMES, NAMES),
    ("index", 2, FOLDERS, ["fresh"]),
    ("index", 3, FOLDERS, ["old", "old", "none"]),
    ("label", 3, FOLDERS),
    ("correct", 3, PICKS, EITHER),
    ("query", 1, NAMES),
    ("train", 1),
    ("remove", 1, PICKS),
    ("kill", 1, FOLDERS, PICKS, range(1, 13), EITHER),
]


class Lab(RuleBasedStateMachine):
    """The model: each numbered content has one patient and one diagnosis, which may be corrected.

    A folder's table is true of its files when it is written, and goes stale as they are moved.
    """

    def __init__(self, kind):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.lab = kind(self.root)
        self.files, self.diagnoses, self.tables = {}, {}, {}
        self.held, self.labelled, self.corrected = set(), set(), set()

    def teardown(self):
        shutil.rmtree(self.root)

    def patient(self, number):
        return f"patient-{number:03}"

    def table_of(self, folder):
        return self.root / folder / "labels.csv"

    def files_in(self, folder):
        return {name: n for name, n in self.files.items() if name.startswith(folder)}

    def pickable(self):
        return sorted(self.held)[len(TEACHERS) :]

    def pick(self, pick):
        return self.pickable()[pick % len(self.pickable())]

    def is_knowable(self, folder):
        """A stale row can be told only if the archive has seen whom it was written for."""
        rows = self.tables.get(folder, {})
        return bool(rows) and all(
            self.files.get(name) == number or (number, name) in self.labelled
            for name, number in rows.items()
        )

    @initialize(random=st.randoms(use_true_random=True))
    def begin(self, random):
        self.random, self.round = random, []
        for name in (*TEACHERS, "b1/1", "b1/2", "b1/x", "b2/1", "b2/2"):
            self.scan(name)
        self.index("teaching", "fresh")
        self.index("b1", "fresh")
        self.train()

    @rule()
    def act(self):
        """Actions are dealt like cards: left to Hypothesis, a sequence repeats just a few."""
        if not self.round:
            self.round = [action for action in ACTIONS for _ in range(action[1])]
            self.random.shuffle(self.round)
        name, _, *choices = self.round.pop()
        arguments = [*map(self.random.choice, choices)]
        note(f"{name} {arguments}")
        if self.pickable() or name not in ("correct", "query", "remove"):
            getattr(self, name)(*arguments)

    def scan(self, name):
        """A new patient's slide, which may replace another's file."""
        number = self.files[name] = len(self.diagnoses)
        self.diagnoses[number] = ("benign", "malignant")[number % 2]
        self.lab.write(name, number)

    def rename_or_swap(self, first, second):
        numbers = {second: self.files.pop(first, None), first: self.files.pop(second, None)}
        for name, number in numbers.items() if first != second else [(first, numbers[first])]:
            (self.root / f"{name}{self.lab.suffix}").unlink(missing_ok=True)
            if number is not None:
                self.files[name] = number
                self.lab.write(name, number)

    def index(self, folder, table):
        files = self.files_in(folder)
        if not files:
            return
        if table == "fresh":
            self.tables[folder] = files
            rows = [(Path(f).name, self.patient(n), self.diagnoses[n]) for f, n in files.items()]
            write_table(self.table_of(folder), *rows)
        use = table != "none" and self.is_knowable(folder)
        self.lab.add(folder, self.table_of(folder) if use else None)
        self.held |= set(files.values())
        if table == "fresh":
            slides = self.lab.slides()
            assert [slides[n].patient for n in files.values()] == [
                *map(self.patient, files.values())
            ]
            self.labelled |= {(number, name) for name, number in files.items()}

    def label(self, folder):
        if self.is_knowable(folder):
            self.lab.archive.apply_labels(self.table_of(folder))

    def correct(self, pick, by_confirming):
        number = self.pick(pick)
        slide, archive = self.lab.slides()[number], self.lab.archive
        if slide.label is None:
            return
        self.diagnoses[number] = label = f"corrected {number}"
        self.corrected.add(number)
        if by_confirming:
            archive.cases.bank.confirm(slide.slide_id, label)
        else:
            archive.edit(slide.slide_id, SlideLabels(label=label))

    def query(self, name):
        if name in self.files:
            result = self.lab.archive.similar(self.root / f"{name}{self.lab.suffix}", k=50)
            self.held |= {self.files[name]} if result.joined else set()
            assert self.patient(self.files[name]) not in [hit.patient for hit in result.hits]

    def train(self):
        """The model learns each labelled content's own diagnosis, and no earlier prediction."""
        labelled = [number for number, (_, label) in self.lab.owners().items() if label]
        result = self.lab.archive.train()
        assert result.trained_slides == len(labelled)
        assert set(result.classes) == {self.diagnoses[number] for number in labelled}
        predicted = self.lab.archive.cases.predictions()
        assert set(predicted) == {slide.slide_id for slide in self.lab.slides().values()}

    def remove(self, pick):
        number = self.pick(pick)
        self.lab.archive.remove(self.lab.slides()[number].slide_id)
        self.forget(number)

    def kill(self, folder, pick, step, removing):
        if isinstance(self.lab, Scans):
            return  # Slow to start, and test_faults.py kills those runs.
        command = (*self.lab.command, self.root / folder)
        if removing and self.pickable():
            command = ("remove", self.lab.slides()[self.pick(pick)].slide_id)
        elif not self.files_in(folder):
            return
        dying = [sys.executable, "-m", "tests.support.dying", step, *command]
        arguments = map(str, [*dying, "--archive", self.lab.archive.path])
        done = subprocess.run([*arguments], cwd=Path(__file__).parents[2], capture_output=True)
        assert done.returncode in (0, KILLED), done.stderr
        self.lab.archive, now = Archive.open(self.lab.archive.path), set(self.lab.slides())
        if command[0] == "remove":
            assert self.held - {self.pick(pick)} <= now <= self.held
            for number in self.held - now:
                self.forget(number)
        else:
            assert self.held <= now <= self.held | set(self.files_in(folder).values())
            self.held = now

    def forget(self, number):
        self.held.remove(number)
        self.labelled = {pair for pair in self.labelled if pair[0] != number}
        self.corrected.discard(number)
        self.tables = {f: rows for f, rows in self.tables.items() if number not in rows.values()}
        for path in filter(Path.is_file, self.lab.archive.path.rglob("*")):
            assert self.patient(number).encode() not in path.read_bytes(), path

    @invariant()
    def each_slide_has_its_own_labels(self):
        owners = self.lab.owners()
        assert set(owners) == self.held
        for number, found in owners.items():
            own = (self.patient(number), self.diagnoses[number])
            given = number in {pair[0] for pair in self.labelled} | self.corrected
            assert found == own or (found == (None, None) and not given)


@pytest.mark.parametrize(("kind", "sequences", "steps"), [(Features, 2, 21), (Scans, 1, 10)])
@pytest.mark.usefixtures("brief_training")
def test_random_sequences_keep_each_label_with_its_content(kind, sequences, steps):
    limits = settings(
        max_examples=sequences,
        stateful_step_count=steps,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Lab(kind), settings=limits)
