"""Every command's JSON fields keep their names: an entry of FIELDS may only grow."""

import re
import shutil

import pytest
from PIL import Image

from engine import Archive, Region
from engine.cli import build_parser
from engine.records.experiments import SlideSettings, StudySettings
from tests.support.archives import cut, feature_archive, pixels_of, run_json

FILE = "path slide_id status anchors error warnings picture"
ROW = "method split_by subset queries patients"
RUN_ROW = f"{ROW} run_id generated"
CALIBRATION = (
    f"{RUN_ROW} alpha_q1 alpha_median alpha_q3 alpha_max recommended_stride recommended_anchors "
    "recommended_megabytes recommended_seconds"
)
CONCEPT = "concept examples like unlike drawn threshold version notes"
REGION = "x y width height angle mirrored"
MAPPINGS = ("columns", "probabilities", "settings")
"""Their keys are the user's columns, the user's labels, and an experiment's own settings."""


def under(prefix, names):
    return " ".join(f"{prefix}.{name}" for name in names.split())


def at_cutoffs(metrics):
    return " ".join(f"{metric}@{k}" for metric in metrics.split() for k in (1, 3, 5))


FIELDS = {
    "index {slides}": FILE,
    "slides": "slide_id path patient site hospital label predicted_label mpp anchors columns "
    "generated unusual unsure warnings content_id",
    "label {slides}/labels.csv": "notes",
    "sets": "name method encoder slides default roles serves",
    "search {query} absent.png": "query seconds mpp notes error hits "
    + under(
        "hits",
        f"id slide_id score same_tissue unchecked part own_patient weak by_label {REGION} corners "
        "patient site label",
    ),
    "evaluate regions --methods dense --count 2": f"{RUN_ROW} mTPQ "
    + at_cutoffs("mIoU mSim precision"),
    "evaluate tissue --methods looks --count 2": f"{RUN_ROW} precision@1 precision@5 precision@10 "
    "mAP@10 weak_right",
    "evaluate slides --methods mean": f"{RUN_ROW} {at_cutoffs('mMV Acc_MV NDCG')}",
    "calibrate --samples 2 --scales 2": CALIBRATION,
    "calibrate --samples 2 --scales 2 --sweep 112 --sweep-slides 1 --sweep-queries 1": (
        f"{CALIBRATION} anchors megabytes index_seconds mTPQ {at_cutoffs('mIoU mSim')}"
    ),
    "runs": "run_id kind finished_at title settings notes generated lost",
    "runs {run}": f"{RUN_ROW} {at_cutoffs('mMV Acc_MV NDCG')}",
    "studies": "study_id created_at title set_name other_patients seed",
    "studies {study}": f"{ROW} order_quality mean_similarity consistency",
    "train": "embedding_set target seed classes trained_slides held_out held_out_slides accuracy "
    "balanced_accuracy calibration_error confusion notes",
    "similar colon-1 absent": "query slide_id embedding_set target predicted_label confidence "
    "probabilities unsure unusual joined trained_on notes seconds error hits "
    + under("hits", "slide_id score label predicted_label confidence patient site hospital ")
    + f" {under('hits', 'unusual unsure')}",
    "similar-patches colon-1:0": "query hits "
    + under("hits", "score label predicted_label patch patch.slide_id patch.index patch.region ")
    + f" {under('hits', 'unusual unsure')} {under('hits.patch.region', REGION)}",
    "bank": "slide_id label predicted_label confidence patient site joined_at by_query "
    "held_out_label held_out_confidence unusual unsure",
    "confirm colon-1 adenocarcinoma": "slide_id label",
    "export {folder}/bank.csv": "path slides",
    "collection add ours colon-1": "collection size",
    "collection show ours": "collection hits "
    + under(
        "hits",
        f"id slide_id score same_tissue unchecked part own_patient weak by_label {REGION} corners "
        "patient site label note",
    ),
    "concept teach glands --like colon-1@550,550,90,90": f"{CONCEPT} accuracy "
    + under("accuracy", "patients found refused interval against_archive by_slide"),
    "concept measure glands --quick": "slide_id concept share area_mm2 tissue_mm2 foci "
    "largest_focus_mm2 unfamiliar version measured_with estimate out_of_date",
    "concept list": f"{CONCEPT} measured out_of_date",
    "concept examples glands": "example_id verdict source region",
    "audit": "id kind slides message evidence columns state examples overlap regions close_ups",
    "doctor": "check status detail",
    "embed-patches --encoder resnet18": FILE,
    "finetune --encoder resnet18 --name ours": "name weights slides patches accuracy_before "
    "accuracy notes",
    "demo": "archive examples",
    "import-features {features} --encoder other": FILE,
    "remove breast-1": "slide_id status",
}


def names_in(value, prefix=""):
    if isinstance(value, list):
        return {name for item in value for name in names_in(item, prefix)}
    if not isinstance(value, dict):
        return set()
    inner = (names_in(value[key], f"{prefix}{key}.") for key in value if key not in MAPPINGS)
    return {f"{prefix}{key}" for key in value}.union(*inner)


@pytest.fixture
def places(cohort_archive, tmp_path):
    """What the commands above name, beside a copy of the cohort's archive with one rating."""
    archive = Archive.open(shutil.copytree(cohort_archive.path, tmp_path / "copy"))
    shutil.copy(archive.slide("colon-1").path, tmp_path / "colon-1 (copy).tif")
    archive.index(tmp_path / "colon-1 (copy).tif")  # For the audit to find.
    studies = archive.experiments.studies
    study, _ = studies.create(StudySettings(cases_a_site=1))
    studies.rate(study, 1, "A", [5] * 5, [1, 2, 3, 4, 5])
    query = tmp_path / "query.png"
    Image.fromarray(cut(pixels_of("colon-2"), Region(550, 550, 400, 300))).save(query)
    return {
        "archive": archive.path,
        "slides": archive.slide("colon-1").path.parent,
        "features": feature_archive(tmp_path).path / "features",
        "query": query,
        "run": archive.experiments.slides(SlideSettings(["mean"])).run_id,
        "study": study.study_id,
        "folder": tmp_path,
    }


@pytest.mark.usefixtures("brief_training")
def test_each_command_prints_exactly_its_pinned_fields(places, capsys, monkeypatch):
    # Their work is tested elsewhere, and slow.
    monkeypatch.setattr("engine.demo.build.build_demo", lambda *_, **__: None)
    monkeypatch.setattr("engine.cases.finetuning._MOST_PATCHES_A_SLIDE", 1)
    printed, intervals = {}, set()
    for command in FIELDS:
        words = [word.format(**places) for word in command.split()]
        _, lines, _ = run_json(capsys, *words, "--archive", places["archive"])
        # A metric has its interval only where several patients were asked.
        intervals |= {name for name in names_in(lines) if name.endswith(("_low", "_high"))}
        printed[command] = names_in(lines) - intervals
    assert {"mMV@5_low", "mMV@5_high", "mIoU@1_low", "mIoU@1_high"} <= intervals
    assert printed == {command: set(names.split()) for command, names in FIELDS.items()}


def test_every_command_that_prints_results_is_pinned():
    commands = set(re.findall(r"(?m)^    ([a-z-]+)(?: |$)", build_parser().format_help()))
    assert commands - {command.split()[0] for command in FIELDS} == {"serve"}
