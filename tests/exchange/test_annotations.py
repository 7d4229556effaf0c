import gzip
import json
from dataclasses import astuple

import numpy as np
import pytest
import shapely
import tifffile

from engine.errors import SlideScoutError
from engine.exchange.annotation_files import outline_file_name
from engine.exchange.annotations import (
    Annotation,
    SlideOutlines,
    outlines_zip,
    read_annotations,
    to_geojson,
)
from engine.geometry import Region
from engine.outlines import distances_to, outline_mask

RING = [[10, 20], [110, 20], [110, 70], [10, 70], [10, 20]]
BOX = Region(60, 45, 100, 50)
POLYGON = {"type": "Polygon", "coordinates": [RING, [[30, 30], [40, 30], [40, 40], [30, 30]]]}
POINT = {"type": "Point", "coordinates": [1, 2]}


def feature(geometry, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def asap(*shapes):
    points = "".join(f'<Coordinate X="{x},0" Y="{y}.0"/>' for x, y in RING[:4])
    body = "".join(
        f'<Annotation Name="{name}" Type="{kind}" PartOfGroup="{group}">'
        f"<Coordinates>{points}</Coordinates></Annotation>"
        for name, kind, group in shapes
    )
    return f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>"


@pytest.fixture
def read(tmp_path):
    def read_content(content, origin=(0, 0), encoding="utf-8", slide_file=None):
        text = content if isinstance(content, str) else json.dumps(content)
        (tmp_path / "drawn").write_text(text, encoding=encoding)
        return read_annotations(tmp_path / "drawn", origin, None, slide_file)

    return read_content


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("angle", [0, 45, 90, 133.7, 180, -90, -179.5, 300])
@pytest.mark.parametrize("size", [(900, 400.5), (448, 448)])
def test_an_exported_hit_comes_back_the_same(read, size, angle, mirrored):
    region = Region(91234.25, 180456.5, *size, angle, mirrored)
    hit = Annotation("Treffer ü", region, "Tumor", {"score": 0.93})
    assert read(to_geojson([hit], (700, 9000)), (700, 9000)) == [hit]


def test_each_slide_gets_its_own_outlines_back_from_the_zip(tmp_path):
    ids = ["a", "b1/1", "b1_1", "b1%2F1", "../é", "CON", ".x", "長" * 90 + "1", "長" * 90 + "2"]
    slides = [
        SlideOutlines(slide_id, [Annotation(f"Hit {n}", BOX, "Same tissue")], (n, 7))
        for n, slide_id in enumerate(ids)
    ]
    (tmp_path / "hits.zip").write_bytes(outlines_zip(slides))
    for slide in slides:
        found = read_annotations(tmp_path / "hits.zip", slide.origin, slide.slide_id)
        assert found == slide.annotations
        (tmp_path / outline_file_name(slide.slide_id)).touch(exist_ok=False)
    assert outline_file_name("Łódź 1.2") == "Łódź 1.2.geojson"
    assert outline_file_name("con.1") == "%63on.1.geojson"


def test_a_zip_that_cannot_serve_the_slide_says_why(tmp_path):
    path, content = tmp_path / "hits.zip", outlines_zip([SlideOutlines("a", [Annotation("", BOX)])])
    path.write_bytes(content)
    with pytest.raises(SlideScoutError, match=r"hits.zip: has no outlines for b .*a\.geojson"):
        read_annotations(path, slide_id="b")
    with pytest.raises(SlideScoutError, match=r"hits.zip: is a zip.*Unzip"):
        read_annotations(path)
    for damaged in (content[:-30], content[:45] + bytes(20) + content[65:]):
        path.write_bytes(damaged)
        with pytest.raises(SlideScoutError, match=r"hits.zip: .*damaged"):
            read_annotations(path, slide_id="a")


def test_every_class_has_the_colour_that_qupath_demands():
    hits = [Annotation("a", BOX, name) for name in ("Same tissue", "Similar tissue", None)]
    features = json.loads(to_geojson(hits))["features"]
    assert [each["properties"].get("classification", "absent") for each in features] == [
        {"name": "Same tissue", "color": [0, 230, 118]},
        {"name": "Similar tissue", "color": [255, 196, 0]},
        "absent",
    ]


def test_qupath_counts_from_the_corner_of_the_bounds(read):
    shifted = Region(1060, 2045, 100, 50)
    exported = json.loads(to_geojson([Annotation("a", shifted)], (1000, 2000)))["features"][0]
    assert exported["geometry"] == {"type": "Polygon", "coordinates": [RING]}
    assert exported["properties"]["objectType"] == "annotation"
    assert read(POLYGON, (1000, 2000))[0].region == shifted


@pytest.mark.parametrize(
    "document",
    [
        POLYGON,
        feature(POLYGON),
        [feature(POINT), feature(None), feature(POLYGON)],
        {"type": "FeatureCollection", "features": [feature(POLYGON)]},
        {"type": "MultiPolygon", "coordinates": [[RING[:3]], [RING[2:]]]},
        {"type": "GeometryCollection", "geometries": [POINT, POLYGON]},
        [feature(POLYGON, objectType="annotation"), feature(POLYGON, objectType="cell")],
        [feature(POLYGON, object_type="annotation"), feature(POLYGON, object_type="detection")],
        [feature(POLYGON) | {"id": f"Path{kind}Object"} for kind in ("Annotation", "Cell", "Tile")],
        feature(None, objectType="root", childObjects=[feature(POLYGON)]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_forms_of_geojson(read, document, encoding):
    assert [found.region for found in read(document, encoding=encoding)] == [BOX]


def test_the_class_and_measurements_of_older_qupath(read):
    measurements = [{"name": "Area", "value": 5}, {"name": "Mean", "value": "NaN"}]
    older = feature(
        {"type": "Polygon", "coordinates": [RING]},
        classification={"name": "Stroma"},
        measurements=measurements,
    )
    assert read([older]) == [Annotation("Stroma 1", BOX, "Stroma", {"Area": 5})]


def test_a_shape_is_taken_as_drawn_with_its_holes(read):
    [found] = read(POLYGON, (1000, 0))
    points = np.array([[1020, 50], [1038, 32], [1200, 50]])
    assert (distances_to(found.outline, found.region, points) == 0).tolist() == [True, False, False]
    drawn = outline_mask(found.outline, found.region, (100, 50))
    assert (drawn[30, 10], drawn[12, 28]) == (True, False)


def test_an_outline_that_crosses_itself_keeps_both_of_its_loops(read):
    [found] = read({"type": "Polygon", "coordinates": [[[0, 0], [100, 50], [100, 0], [0, 50]]]})
    points = np.array([[10, 25], [90, 25], [50, 5]])
    assert (distances_to(found.outline, found.region, points) == 0).tolist() == [True, True, False]


def test_a_slanted_shape_gets_a_slanted_rectangle(read):
    turns = np.linspace(0, 2 * np.pi, 361)
    ellipse = (400 * np.cos(turns) + 100j * np.sin(turns)) * np.exp(np.radians(30) * 1j) + 5000
    [found] = read({"type": "Polygon", "coordinates": [[[z.real, z.imag] for z in ellipse]]})
    assert astuple(found.region)[:5] == pytest.approx((5000, 0, 800, 200, 30), abs=0.5)


def test_asap_has_no_offset_and_its_holes_and_dots_are_passed_over(read):
    drawn = asap(("a", "Spline", "_0"), ("b", "Polygon", "_2"), ("c", "PointSet", "None"))
    assert read(drawn, (1000, 2000)) == [Annotation("a", BOX, "_0")]


def area(annotation):
    drawn = annotation.outline
    return shapely.from_wkt(drawn) if drawn else shapely.Polygon(annotation.region.corners)


def test_camelyon17s_normal_tissue_is_no_part_of_the_metastasis_round_it(read):
    def shape(group, low, high):
        corners = {0: (low, low), 2: (high, high), 1: (high, low), 3: (low, high)}
        points = (f'<Coordinate Order="{n}" X="{x}" Y="{y}"/>' for n, (x, y) in corners.items())
        return f'<Annotation PartOfGroup="{group}"><Coordinates>{"".join(points)}</Coordinates>'

    body = "</Annotation>".join([shape("metastasis", 0, 100), shape("normal", 10, 20), ""])
    found = read(f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>")
    assert [(one.class_name, area(one).area) for one in found] == [
        ("metastasis", 9900),
        ("normal", 100),
    ]


def region(kind, *points, more="", inside=""):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}" Z="0"/>' for x, y in points)
    return f'<Region Type="{kind}" {more}>{inside}<Vertices>{vertices}</Vertices></Region>'


def layer(attributes, *regions, inside=""):
    return f"<Annotation {attributes}>{inside}<Regions>{''.join(regions)}</Regions></Annotation>"


def test_imagescopes_shapes_and_the_holes_of_each_layer(read):
    hole = region(0, (20, 30), (30, 30), (30, 40), (20, 40), more='NegativeROA="1"')
    lines = [region(kind, (0, 0), (50, 0), (50, 50)) for kind in (3, 4)]
    drawn = (
        layer('Name="Tumor" Type="4"', region(0, *RING, more='Text="Front"'), hole, *lines)
        + layer('Name="Fat" Type="4"', region(1, *RING[:4]), region(2, RING[2], RING[0]))
        + layer('Name="Positive Pixel Count v9" Type="3"', region(0, *RING))
        + layer('Name="HALO"', region("Rectangle", RING[0], RING[2]).replace("Vertex ", "V "))
    )
    found = read(f"<Annotations>{drawn}</Annotations>")
    assert [(one.name, one.class_name) for one in found] == [
        ("Front", "Tumor"),
        ("Fat 4", "Fat"),
        ("Fat 5", "Fat"),
        ("HALO 6", "HALO"),
    ]
    assert [area(one).area for one in found] == pytest.approx([4900, 5000, 3927, 5000], rel=2e-3)
    for one in found:
        assert astuple(one.region)[:5] == pytest.approx(astuple(BOX)[:5], abs=1)
    with pytest.raises(SlideScoutError, match="ImageScope shifts and turns"):
        read(f"<Annotations>{drawn}</Annotations>", (500, 0))


def test_an_imagescope_layer_with_no_name_has_the_class_that_was_typed(read):
    def typed(name, value):
        return f'<Attributes><Attribute Name="{name}" Id="0" Value="{value}"/></Attributes>'

    plain = region(0, *RING)
    drawn = (
        layer('Id="1" Name=""', plain, inside=typed("Description", "Stroma"))
        + layer('Id="2" Name=""', plain, inside=typed("Epithelial", ""))
        + layer('Id="3" Name=""', region(0, *RING, inside=typed("1", "Benign")))
        + layer('Id="4" Name=""', region(0, *RING, more='Text="In situ"'))
        + layer('Id="5" Name=""', plain, inside=typed("Description", ""))
    )
    classes = [one.class_name for one in read(f"<Annotations>{drawn}</Annotations>")]
    assert classes == ["Stroma", "Epithelial", "Benign", "In situ", "Layer 5"]


def ndpa(*views):
    body = "".join(
        f"<ndpviewstate><title>{title}</title><coordformat>nanometers</coordformat>"
        f"<x>1</x><y>2</y>{drawn and f'<annotation>{drawn}</annotation>'}</ndpviewstate>"
        for title, drawn in views
    )
    return f"<annotations>{body}</annotations>"


def freehand(points, closed=1):
    listed = "".join(f"<point><x>{x:.0f}</x><y>{y:.0f}</y></point>" for x, y in points)
    return f"<closed>{closed}</closed><pointlist>{listed}</pointlist>"


def test_ndpa_counts_nanometres_from_the_middle_of_the_glass(read, tmp_path):
    scan, pixels = tmp_path / "scan.tif", np.zeros((100, 200), np.uint8)
    scale = {"resolution": (20_000, 40_000), "resolutionunit": "CENTIMETER"}
    offsets = [(65422, "i", 1, 3_000_000), (65423, "i", 1, -70_000)]
    tifffile.imwrite(scan, pixels, **scale, extratags=offsets)
    ring = (np.array(RING) - (100, 50)) * (500, 250) + (3_000_000, -70_000)
    drawn = ndpa(
        ("Tumor", freehand(ring)),
        ("", "<x>3000000</x><y>-70000</y><radius>5000</radius>"),
        ("Margin", freehand(ring, closed=0)),
        ("Pin", "<x>0</x><y>0</y>"),
        ("A saved view", ""),
    )
    tumour, circle = read(drawn, slide_file=scan)
    assert (tumour, circle.class_name) == (Annotation("Tumor", BOX, "Tumor"), None)
    assert area(circle).bounds == pytest.approx((90, 30, 110, 70))
    tifffile.imwrite(scan, pixels, **scale)
    for other in (scan, tmp_path / "gone.ndpi", tmp_path / "drawn"):
        with pytest.raises(SlideScoutError, match=f"{other.name} is not at hand as an NDPI file"):
            read(drawn, slide_file=other)


def test_ndpa_on_a_real_scan(read, shared_data):
    ring = (np.array(RING) - (1984, 2432)) * 228.17506 + (12_538_720, -96_063)
    scan = shared_data / "formats" / "test3-TRITC 2 (560).ndpi"
    [found] = read(ndpa(("Area", freehand(ring))), slide_file=scan)
    assert astuple(found.region)[:5] == pytest.approx(astuple(BOX)[:5], abs=0.1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no annotations"),
        ({"type": "FeatureCollection", "features": []}, "no annotations"),
        (asap(), "no annotations"),
        (feature(POINT), "only points"),
        (feature(POLYGON, object_type="cell"), "only cells"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [5, 5], [9, 9]]]}, "only points, lines"),
        ({"type": "Polygon", "coordinates": [[*RING, [np.nan, 0]]]}, "not pixels"),
        ({"type": "Polygon", "coordinates": [[1, 2]]}, "damaged"),
        ({**POLYGON, "type": "polygon"}, "is no kind of shape"),
        ('{"type": "Feat', "damaged"),
        ("<ASAP_Annotations>", "damaged"),
        ("<Annotations/>", "no annotations"),
        ("<svg/>", "not from QuPath.*<svg>"),
        ("<annotations/>", "not at hand as an NDPI file"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><ASAP_Annotations>&b;</ASAP_Annotations>', "entities"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(SlideScoutError, match=f"drawn: .*{cause}"):
        read(content)


def test_public_annotations(shared_data):
    qupath = read_annotations(shared_data / "annotations" / "qupath05.geojson")
    assert [found.name for found in qupath] == ["UT", "I", "I"]
    assert qupath[0].region == Region(8953.5, 6420, 233, 286)
    camelyon = read_annotations(shared_data / "annotations" / "tumor_076.xml")
    assert (len(camelyon), camelyon[0].class_name) == (39, "metastasis")


def test_qupaths_packed_export(tmp_path):
    packed, path = gzip.compress(json.dumps(POLYGON).encode()), tmp_path / "a.geojson.gz"
    path.write_bytes(packed)
    assert [one.region for one in read_annotations(path)] == [BOX]
    path.write_bytes(packed[:-12])
    with pytest.raises(SlideScoutError, match="is damaged"):
        read_annotations(path)


def test_imagescope_points_are_no_polygon(read):
    drawn = layer('Name="Mitoses"', region(0, *RING, more='GeoShape="Points"'))
    with pytest.raises(SlideScoutError, match="only points"):
        read(f"<Annotations>{drawn}</Annotations>")
