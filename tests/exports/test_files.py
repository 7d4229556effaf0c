import html
import io
import json
import re
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw

from engine import Hit, Region, SlideLabels, SlideScoutError
from engine.exchange.annotations import read_annotations
from engine.exports import service
from engine.exports.links import query_jpeg
from engine.geometry import iou
from engine.records.lists import HitList, ShownQuery
from engine.records.regions import RegionOptions, SlideFilter
from engine.records.slides import Provenance, SlideRecord
from engine.records.withholding import identifying_names, withheld
from tests.support.archives import cut, run_json
from tests.support.exports import SECRETS, opened, page_parts, read_rows, slide_pixels

PLACE = Region(250, 250, 200, 150)


def handout(archive, found, **options):
    return page_parts(archive.exports.file(found, "html", **options).decode())


def test_the_command_writes_the_files_that_python_does(named, screenshot, result, tmp_path, capsys):
    files = {kind: tmp_path / "new" / f"hits.{kind}" for kind in ("csv", "html", "zip", "png")}
    flags = [word for path in files.values() for word in ("--export", path)]
    status, (line, absent), _ = run_json(
        capsys, "search", screenshot, "absent.png", "-k", 14, "--archive", named.path, *flags
    )
    assert (status, absent["hits"]) == (1, [])
    for kind in ("csv", "html", "png"):
        assert files[kind].read_bytes() == named.exports.file(result, kind)

    rows = read_rows(files["csv"].read_bytes())
    assert [(row["id"], row["weak"], float(row["score"])) for row in rows] == [
        (hit["id"], str(hit["weak"]), hit["score"]) for hit in line["hits"]
    ]
    assert (rows[0]["rank"], rows[0]["query"]) == ("1", str(screenshot))
    assert (rows[0]["accession"], rows[0]["slide_score"]) == ("ACC-901", "3+4")
    assert "'=lymphoma <b>/ NOS</b>" in {row["label"] for row in rows}
    first = read_annotations(files["zip"], slide_id="S21-0417")[0]
    assert (first.name, first.class_name) == ("Hit 1", "Same tissue")
    assert iou(first.region, result.hits[0].region) > 0.999


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--export", "hits.xlsx"], "Choose .csv for a table"),
        (["--export", "."], "is a folder"),
        (["--quiz", "--export", "hits.csv"], "--quiz goes with --export FILE.html"),
        (["--tile-size", "224"], "--tile-size goes with --tiles"),
        (["--tiles", "new", "--tile-size", "0"], "Give 16 to 4,096"),
        (["--tiles", "new", "--tile-mpp", "20x"], "looks like a magnification"),
        (["--tiles", "new", "--tile-class", "grade"], "The label columns are: accession"),
        (["--tiles", "."], "holds other files"),
        (["--tiles", "mine.txt"], "is a file"),
    ],
)
def test_bad_flags_are_refused_before_any_search(named, flags, told, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").touch()
    status, lines, error = run_json(capsys, "search", "S21-0417", "--archive", named.path, *flags)
    assert (status, lines, error.count("\n")) == (2, [], 1)
    assert told in error
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_several_lists_share_one_file_and_no_hits_leave_a_header(named):
    hit = Hit("S21-0417", PLACE, 0.7)
    lists = [HitList("one", (hit,)), HitList("glands", (hit,), "concept")]
    rows = read_rows(named.exports.file(lists, "csv"))
    assert [(row["query"], row["rank"]) for row in rows] == [("one", "1"), ("glands", "1")]
    bundle = zipfile.ZipFile(io.BytesIO(named.exports.file(lists, "zip")))
    shapes = [one["properties"] for one in json.loads(bundle.read("S21-0417.geojson"))["features"]]
    assert [(one["name"], one["classification"]["name"]) for one in shapes] == [
        ("Hit 1.1", "Similar tissue"),
        ("Hit 2.1", "glands"),
    ]
    assert b"rank,slide_id," in named.exports.file(HitList("none", ()), "csv")
    assert "No hits." in handout(named, HitList("none", ()))[0]


def test_a_figure_holds_every_hit(named, result, monkeypatch):
    monkeypatch.setattr(service, "figure_png", lambda panels: [one.lines for one in panels])
    lines = named.exports.file(result, "png")
    assert len(lines) == len(result.hits) + 1 > 12
    assert [secret for secret in SECRETS if secret in str(lines).lower()] == []
    with pytest.raises(SlideScoutError, match="1 to 120 pictures"):
        named.exports.file([result] * 10, "png")


@pytest.mark.parametrize("quiz", [False, True])
def test_a_handout_names_nobody_unless_asked(named, result, quiz):
    where = ("patient", ("mrn-smith",)), ("Accession", ("ACC-901",))
    only = SlideFilter("colon", None, ("MRN-Jones",), "S21-0417", where)
    options = RegionOptions(only=only, like=(result.hits[1].place,), per_patient=3)
    steered = replace(result.listed(), options=options)
    region = replace(steered, query=replace(steered.query, source=result.hits[0].place))
    note = f"Like s21-0418.tif of MRN-Patel, in {named.slide('S21-0417').path}"
    chosen = HitList("MRN-Jones's", result.hits[:1], "collection", remarks=(note,))
    lists, title = [steered, region, chosen], "Round on S23-0006"

    text, pictures = handout(named, lists, quiz=quiz, title=title)
    assert [secret for secret in SECRETS if secret in text.lower()] == []
    assert str(named.path.parent.name) not in text
    assert all(
        set(opened(one).info) <= {*opened(query_jpeg(np.zeros((9, 9, 3), "u1"))).info}
        for one in pictures
    )
    assert "Round on [withheld]" in text
    assert re.search("Only this site</dt> <dd>colon<.*for a patient</dt> <dd>3<", text, re.S)

    text = handout(named, lists, quiz=quiz, title=title, identify=True)[0].lower()
    assert [secret for secret in SECRETS if secret not in text] == []


def test_a_handout_needs_no_other_file_and_keeps_text_as_text(named, result):
    text, pictures = handout(named, result)
    assert len(pictures) == 1 + 2 * len(result.hits)
    assert set(re.findall(r'(?:src|href)="([^"]*)"', text)) == {""}
    assert "<b>" not in text and "=lymphoma <b>/ NOS</b>" in html.unescape(text)
    letters = re.findall(r"Case (\w+)", text)
    assert len(set(zip(letters, (hit.patient for hit in result.hits), strict=True))) == 3
    assert len(set(letters)) == 3


def test_a_scale_bar_is_as_long_as_it_says(named):
    text, (picture, _) = handout(named, HitList("", (Hit("S22-1190", PLACE, 0.7),)))
    assert re.findall(r'class="scale" style="width: ([\d.]+)%">([^<]+)', text) == [
        ("25.0", "100 µm")
    ]
    shown = np.asarray(opened(picture).resize((200, 150)))
    assert np.corrcoef(shown.ravel(), cut(slide_pixels("S22-1190"), PLACE).ravel())[0, 1] > 0.95


def test_a_quiz_gives_nothing_away_until_clicked_or_on_the_last_page(named, result):
    options = RegionOptions(only=SlideFilter(label="adenocarcinoma"))
    lists = [replace(result.listed(), options=options), HitList("lymphoma", result.hits, "concept")]
    questions, answers = handout(named, lists, quiz=True)[0].split('<section class="key">')
    seen = re.sub(r"(?s)<details.*?</details>", "", questions)
    assert not re.search("carcinoma|lymphoma", seen)
    assert questions.count("<summary>Diagnosis") == answers.count("<tr>") == 2 * len(result.hits)


@pytest.mark.parametrize("found", [False, True])
def test_what_a_viewer_wrote_on_a_screenshot_is_left_out(named, found):
    window = Image.new("RGB", (400, 340), (235, 235, 235))
    window.paste(Image.fromarray(slide_pixels("S22-1190")[100:400, 50:450]), (0, 40))
    pen, ink = ImageDraw.Draw(window), (0, 140, 0)
    pen.text((8, 10), "S22-1190 Jones", ink, font_size=18)
    if found:
        pen.text((90, 150), "MRN-Jones", ink, font_size=24)
    hit = Hit("S22-1190", Region(250, 230, 400, 340), 0.9, same_tissue=found)
    listed = HitList("", (hit,), query=ShownQuery(query_jpeg(np.asarray(window)), window.size))

    def inked(**options):
        pixels = np.asarray(opened(handout(named, listed, **options)[1][0]), int)
        return (pixels[..., 1] - pixels[..., 0] > 50).sum()

    assert inked() == 0 < inked(identify=True)


def test_hits_on_a_slide_that_was_removed_since_are_left_out(copy):
    hits = tuple(Hit(slide_id, PLACE, 0.7) for slide_id in ("S21-0417", "gone", "S23-0006"))
    found = HitList("Round", hits, "collection", remarks=("a", "b", "c"))
    rows = read_rows(copy.exports.file(found, "csv"))
    assert [(row["slide_id"], row["note"]) for row in rows] == [
        ("S21-0417", "a"),
        ("S23-0006", "c"),
    ]


def test_a_slide_out_of_reach_shows_its_place_and_not_its_path(copy):
    copy._store.catalog.edit({"S21-0417": lambda slide: replace(slide, path="/ward-7/gone.tif")})
    copy.edit("S21-0417", SlideLabels(label=""))
    text, pictures = handout(copy, HitList("", (Hit("S21-0417", PLACE, 0.7),)))
    assert "Its file cannot be read" in text and "No diagnosis" in text and "ward-7" not in text
    assert len(pictures) == 1 and 'class="scale"' not in text


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("Melanoma, grade 2", "Melanoma, grade 2"),
        ("see MELANOMA.svs", "see [withheld]"),
        ("Weiß and H12_a, not H123", "[withheld] and [withheld]_a, not h123"),
        ("Ｈ１２", "[withheld]"),
        (
            "Wilms tumor, G2, S-100 and CD117 in 0.1187",
            "Wilms tumor, G2, S-100 and CD117 in 0.1187",
        ),
        ("Slide 100 of patient 2", "Slide [withheld] of patient [withheld]"),
        ("P1, S24-1187, Smith_John", "[withheld], [withheld], [withheld]"),
        ("Scanned in batch 2024-A", "Scanned in batch 2024-A"),
        ("患者S24-1187の標本", "患者[withheld]の標本"),
    ],
)
def test_names_are_withheld_and_diagnoses_are_not(typed, shown):
    slides = [
        SlideRecord("melanoma", "/x/melanoma.svs", "", patient="2", label="Melanoma"),
        SlideRecord("H12", "/x/H12.svs", "", patient="Weiß", label="H12"),
        SlideRecord("tumor", "/x/tumor.svs", "", patient="G2", columns={"batch": "2024-A"}),
        SlideRecord(
            "100",
            "/x/100.svs",
            "",
            patient="P1",
            label="Wilms tumor, G2",
            columns={"no": "S24-1187", "stain": "CD117", "share": "0.1187", "batch": "2024-A"},
            provenance=Provenance(copies=("/y/Smith_John.svs",)),
        ),
    ]
    assert withheld(typed, identifying_names(slides)) == shown


def test_a_labs_own_columns_never_replace_the_hits(copy, result):
    own = {"id": "LAB-7", "slide_score": "high"}
    copy.edit("S21-0417", SlideLabels(columns=own))
    row = read_rows(copy.exports.file(result, "csv"))[0]
    assert (row["slide_id"], row["id"]) == ("S21-0417", result.hits[0].id)
    assert (row["slide_slide_id"], row["slide_score"]) == ("LAB-7", "high")
    assert row["slide_slide_score"] == "3+4"


def test_a_kept_searchs_handout_counts_the_examples_that_were_images(copy):
    search_id = copy.history.search("Query", slide_pixels("S21-0417"), RegionOptions(2))
    copy.history.add_picture(search_id, "Other", slide_pixels("S22-1190"), False)
    page = copy.exports.file(copy.exports.of_search(copy.history.get(search_id)), "html")
    assert "<dt>Counter-examples</dt> <dd>1</dd>" in page.decode()
