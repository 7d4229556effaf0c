import subprocess
import sys

from tests.support.archives import run_json


def run(capsys, archive, *arguments):
    return run_json(capsys, *arguments, "--archive", archive)[:2]


def test_from_feature_files_to_a_confirmed_prediction(capsys, feature_cohort, tmp_path):
    source = feature_cohort / "features", "--labels", feature_cohort / "labels.csv"
    status, files = run(capsys, tmp_path, "import-features", *source, "--encoder", "my/own v2")
    assert (status, [file["status"] for file in files]) == (0, ["indexed"] * 48)
    assert run(capsys, tmp_path, "train", "--target", "grade") == (2, [])
    status, (training,) = run(capsys, tmp_path, "train")
    assert (status, training["held_out"], training["accuracy"]) == (0, "test", 1.0)

    status, (found, missing) = run(capsys, tmp_path, "similar", "glioma11", "absent", "-k", 3)
    assert (status, found["query"], found["predicted_label"]) == (1, "glioma11", "glioma")
    assert found["confidence"] > 0.7
    assert [(hit["label"], hit["predicted_label"]) for hit in found["hits"]] == [
        ("glioma",) * 2
    ] * 3
    assert missing["hits"] == []

    assert run(capsys, tmp_path, "confirm", "glioma11")[1][0]["label"] == "glioma"
    assert len(run(capsys, tmp_path, "bank", "--unconfirmed")[1]) == 7
    assert run(capsys, tmp_path, "export", tmp_path / "bank.csv")[1][0]["slides"] == 48
    assert len(run(capsys, tmp_path, "similar-patches", "glioma0:3", "-k", 2)[1][0]["hits"]) == 2


def test_a_search_by_id_does_not_import_pytorch(trained):
    script = (
        "import sys; from engine.cli import main; "
        "status = main(['similar', 'glioma11', '--archive', sys.argv[1]]); "
        "sys.exit(status or 'torch' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script, trained.path], capture_output=True)
    assert done.returncode == 0
    assert b"predicted glioma" in done.stdout
