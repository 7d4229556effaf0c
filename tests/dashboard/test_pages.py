import io

import numpy as np
import pandas as pd
import pytest

from engine.archive import Archive
from engine.dashboard import archives
from engine.dashboard.bank.exports import bank_downloads
from engine.dashboard.navigation import page_path
from engine.exchange.annotations import Annotation, to_geojson
from engine.geometry import iou
from engine.records.slides import SlideLabels
from tests.support.archives import feature_archive as feature_files
from tests.support.dashboard_archives import (
    AWKWARD_LABEL,
    AWKWARD_NAME,
    PLACE,
    click,
    labelled,
    png,
    query_png,
    rerun,
    visit,
    words,
)
from tests.support.dashboard_tasks import wait_until


def counted(monkeypatch, owner, name):
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or method(*a, **k))
    return calls


def upload(app, name, content):
    return rerun(app.file_uploader(key="query_upload").upload(name, content))


def last_search(archive):
    return archive.history.latest(1)[0].search_id


@pytest.mark.parametrize("page", ["search", "archive", "memory_bank"])
def test_an_empty_archive_offers_a_folder_or_the_demo(tmp_path, page):
    app = visit(Archive.open(tmp_path / "empty"), page)
    assert {"Index a folder", "Build the demo"} <= {button.label for button in app.button}
    assert words(app).count("not for diagnosis") == 1


def test_results_with_no_search_or_a_dead_link(archive):
    assert "No searches yet" in words(visit(archive, "results"))
    assert "no such search" in words(visit(archive, "results", search="gone"))
    assert "not open here" in words(visit(archive, "results", archive="elsewhere"))
    assert "no slide 'gone'" in words(visit(archive, "archive", slide="gone"))


def test_an_upload_is_searched_once_however_often_the_page_reruns(
    archive, slides_folder, monkeypatch
):
    searches = counted(monkeypatch, archive.regions, "search")
    heat_maps = counted(monkeypatch, archive.regions, "heat_map")
    upload(visit(archive, "search"), "q.png", query_png(slides_folder / "a.tif"))
    best = archive.history.get(last_search(archive)).result.hits[0]
    assert (best.slide_id, best.same_tissue) == ("a", True)
    assert iou(best.region, PLACE) > 0.95

    app = visit(archive, "results", search=last_search(archive))
    assert "Same tissue: this picture is from a." in words(app)
    assert "Similar tissue in other patients" in words(app)
    assert "Similar cases, by diagnosis" in words(app)
    rerun(rerun(labelled(app.toggle, "Heat map").set_value(True)))
    assert (len(searches), len(heat_maps)) == (1, 1)
    assert click(app, "Open hit 2").query_params["hit"] in ("2", ["2"])
    assert len(searches) == 1


def test_filters_narrow_the_search_and_search_from_here_leaves_the_patient(archive, slides_folder):
    app = visit(archive, "search")
    labelled(app.multiselect, "Only this diagnosis").select("adenocarcinoma")
    upload(app, "q.png", query_png(slides_folder / "a.tif"))
    assert AWKWARD_NAME not in archive.history.get(last_search(archive)).slide_ids

    upload(visit(archive, "search"), "q.png", query_png(slides_folder / "a.tif"))
    click(visit(archive, "results", search=last_search(archive)), "Search from here")
    onward = archive.history.get(last_search(archive))
    assert onward.source.slide_id == "a"
    assert {hit.slide_id for hit in onward.result.hits} == {AWKWARD_NAME}


@pytest.mark.parametrize(
    ("content", "cause"),
    [(png(np.full((300, 300, 3), 255, np.uint8)), "blank"), (b"words", "bad.png")],
    ids=["blank", "no image"],
)
def test_a_bad_upload_is_refused_by_name_and_not_tried_again(archive, content, cause):
    app = upload(visit(archive, "search"), "bad.png", content)
    assert cause in words(app)
    assert "bad.png" in words(app)
    assert cause not in words(rerun(app))
    assert archive.history.latest(1) == []


def test_an_annotation_is_a_query(archive):
    app = visit(archive, "search", by="box", slide="a")
    geojson = to_geojson([Annotation("Tumour", PLACE)]).encode()
    rerun(app.file_uploader[0].upload("a.geojson", geojson))
    labelled(app.checkbox, "Other patients only").uncheck()
    click(app, "Search this box")
    best = archive.history.get(last_search(archive)).result.hits[0]
    assert best.slide_id == "a"
    assert iou(best.region, PLACE) > 0.95


def test_slides_can_be_found_edited_and_indexed_again(archive):
    app = visit(archive, "archive")
    assert AWKWARD_LABEL in words(app)
    rerun(app.text_input(key="archive_words").set_value("P1 trichrome"))
    assert [b.label for b in app.button if b.label.startswith("Open slide")] == ["Open slide 1"]
    rerun(app.text_input(key="archive_words").set_value(""))
    rerun(app.button_group(key="archive_view").set_value("Failures"))
    assert "broken.svs" in words(app)
    rerun(app.button_group(key="archive_view").set_value("Table"))
    assert list(app.dataframe[0].value["Slide"]) == ["a", "a-trichrome", AWKWARD_NAME]

    app = visit(archive, "archive", slide="a")
    rerun(labelled(app.toggle, "Tissue mask").set_value(True))
    labelled(app.text_input, "Diagnosis").set_value("007")
    labelled(app.text_input, "Patient").set_value("")
    labelled(app.text_input, "Scale, in µm per pixel").set_value("1")
    click(app, "Save")
    edited = archive.slide("a")
    assert (edited.label, edited.patient, edited.mpp) == ("007", None, 1.0)
    assert "The scale of 1 slide has changed" in words(app)


def test_removing_a_slide_removes_the_searches_that_show_it(archive, slides_folder):
    upload(visit(archive, "search"), "q.png", query_png(slides_folder / "a.tif"))
    search_id = last_search(archive)
    visit(archive, "results", search=search_id)
    click(click(visit(archive, "archive", slide="a"), "Remove"), "Remove 1 slide")
    assert [slide.slide_id for slide in archive.slides()] == ["a-trichrome", AWKWARD_NAME]
    assert "no such search" in words(visit(archive, "results", search=search_id))


def test_slides_added_by_another_process_appear_without_a_restart(archive, features_folder):
    app = visit(archive, "archive")
    Archive.open(archive.path).import_features(features_folder, encoder="toy")
    assert "29 slides" in words(rerun(app))


def test_another_archive_can_be_created_and_linked_to(archive, tmp_path):
    app = click(visit(archive, "archive"), "Switch archive")
    app.text_input(key="archive_folder").set_value(str(tmp_path / "second"))
    click(rerun(app), "Create an archive here")
    token = archives.token_of(tmp_path / "second")
    assert archives.known()[token] == (tmp_path / "second").resolve()
    assert "no slides yet" in words(visit(archive, "search", archive=token))


def test_an_untrained_bank_still_finds_similar_cases(archive):
    click(visit(archive, "search", by="slide", slide="a"), "Find similar cases")
    app = visit(archive, "results", search=last_search(archive))
    assert AWKWARD_NAME in words(app)
    assert "No model is trained" in words(app)
    click(app, "Open filtered case 1")
    assert words(click(app, "Matching patches")).count("µm") >= 4
    app = visit(archive, "memory_bank")
    assert "No model is trained" in words(
        rerun(app.button_group(key="bank_view").set_value("Model"))
    )


def test_a_slide_that_the_bank_lacks_is_encoded_by_a_worker(archive, slides_folder):
    archive.remove(["a"])
    app = click(visit(archive, "memory_bank"), "Another encoder")
    click(app, "Start encoding")
    assert wait_until(archive.jobs, archive.jobs.latest()[0]).message == "2 slides read."
    archive.index(slides_folder / "a.tif")
    patches = archive.sets.able("slide")[0]
    assert patches.method == "patches"
    assert "a" not in archive.sets.vector_counts(patches.name)

    click(visit(archive, "search", by="slide", slide="a"), "Find similar cases")
    job = wait_until(archive.jobs, archive.jobs.latest()[0])
    assert (job.title, job.state) == ("Reading the slide", "done")
    assert archive.history.get(last_search(archive)).filtered.embedding_set == patches.name


def test_slides_with_no_pixels_are_searched_as_cases(feature_archive):
    assert "no pixels" in words(visit(feature_archive, "search", by="image"))
    assert "no pixels" in words(visit(feature_archive, "archive", slide="s25"))
    click(visit(feature_archive, "search", slide="s25"), "Find similar cases")
    search = feature_archive.history.get(last_search(feature_archive))
    assert {hit.label for hit in search.filtered.hits} == {"odd"}
    text = words(visit(feature_archive, "results", search=last_search(feature_archive)))
    assert "Predicted: odd" in text
    assert "With no filter" in text


def test_the_review_list_confirms_and_corrects_labels(feature_archive):
    feature_archive.edit("s00", SlideLabels(label="odd"))
    app = visit(feature_archive, "memory_bank")
    counts = {metric.label: metric.value for metric in app.metric}
    assert [counts[name] for name in ("Confirmed", "Only predicted", "Model disagrees")] == [
        *("24", "2", "1")
    ]
    assert "Right for 100.0%" in words(rerun(app.button_group(key="bank_view").set_value("Model")))

    rerun(app.button_group(key="bank_view").set_value("Review"))
    entries = feature_archive.cases.bank.entries()
    confidence = {one.slide_id: one.held_out_confidence or one.confidence for one in entries}
    listed = sorted(("s00", "s24", "s25"), key=words(app).index)
    assert sorted(listed, key=confidence.get) == listed
    for name, label in (("s25", "odd"), ("s00", "even")):
        content_id = feature_archive.slide(name).content_id
        (box,) = (box for box in app.selectbox if content_id in (box.key or ""))
        rerun(box.select(label))
        rerun(app.button(key=f"confirm-{content_id}").click())
        assert feature_archive.slide(name).label == label
    assert "s25" not in words(app)


def test_the_review_list_follows_a_changed_label(feature_archive):
    def offered():
        return [button.label for button in rerun(app).button if button.key == f"wrong-{content_id}"]

    content_id, app = (
        feature_archive.slide("s25").content_id,
        visit(feature_archive, "memory_bank"),
    )
    app.button_group(key="bank_view").set_value("Review")
    assert offered() == ["Model is wrong: it is even"]
    feature_archive.edit("s25", SlideLabels(label="even"))
    assert offered() == ["Model is wrong: keep even"]


def test_an_upload_can_stay_out_of_the_archive(feature_archive):
    file = io.BytesIO()
    np.save(file, np.random.default_rng(1).normal(size=(12, 8)) + 4 * np.eye(8)[0])
    app = visit(feature_archive, "search", by="slide")
    rerun(app.file_uploader[0].upload("guest.npy", file.getvalue()))
    labelled(app.checkbox, "Keep it in the archive").uncheck()
    click(app, "Search with this file")
    assert wait_until(feature_archive.jobs, feature_archive.jobs.latest()[0]).state == "done"

    text = words(visit(feature_archive, "results", search=last_search(feature_archive)))
    assert "Cases like guest.npy" in text
    assert "Predicted: even" in text
    assert len(feature_archive.slides()) == 26
    assert list(feature_archive._store.uploads.iterdir()) == []


def test_predictions_are_listed_and_exported_and_other_columns_edited(feature_archive):
    app = visit(feature_archive, "archive")
    rerun(app.button_group(key="archive_view").set_value("Table"))
    assert app.dataframe[0].value["Predicted"][25].startswith("odd (")
    plain, full = bank_downloads(feature_archive, feature_archive.sets.able("slide")[0].name)
    assert list(pd.read_csv(io.BytesIO(plain.content()))["predicted_label"][:2]) == ["even", "odd"]
    assert "vector" in pd.read_parquet(io.BytesIO(full.content()))

    feature_archive.edit("s01", SlideLabels(columns={"grade": "1", "stain": "HE"}))
    app = visit(feature_archive, "archive", slide="s01")
    labelled(app.text_input, "grade").set_value("2")
    click(app, "Save")
    assert feature_archive.slide("s01").columns == {"grade": "2", "stain": "HE"}


def test_feature_files_are_imported_by_a_job_and_labelled_from_a_table(features_folder, tmp_path):
    archive = Archive.open(tmp_path / "new")
    app = click(visit(archive, "archive"), "Add feature files")
    assert "Name the folder" in words(click(app, "Start importing"))
    app.text_input(key="features_folder").set_value(f'"{features_folder}"')
    labelled(app.text_input, "Encoder that made them").set_value("toy")
    click(app, "Start importing")
    wait_until(archive.jobs, archive.jobs.latest()[0])
    assert "Importing is done. 26 slides read." in words(rerun(app))
    assert "Importing" not in words(rerun(app.switch_page(str(page_path("results")))))
    rerun(app.switch_page(str(page_path("archive"))))

    click(app, "Add a label table")
    rerun(app.file_uploader[0].upload("t.csv", b"slide;Diagnosis\ns01;007\n"))
    assert "t.csv matched 1 " in words(click(app, "Apply labels"))
    assert archive.slide("s01").label == "007"


def test_a_label_table_in_the_folder_is_offered_and_left_there(tmp_path):
    folder, archive = feature_files(tmp_path).path / "features", Archive.open(tmp_path / "new")
    app = click(visit(archive, "archive"), "Import a folder")
    app.text_input(key="features_folder").set_value(str(folder))
    labelled(app.text_input, "Encoder that made them").set_value("toy")
    click(app, "Start importing")
    wait_until(archive.jobs, archive.jobs.latest()[0])
    assert archive.slide("case-1").label == "malignant"
    assert (folder / "labels.csv").exists()
