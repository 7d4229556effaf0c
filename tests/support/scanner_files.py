"""Constructed files in scanners' and converters' formats, written without the product's code."""

import struct

import imagecodecs
import numpy as np
import pydicom
import tifffile
import zarr
from PIL import Image
from pydicom import encaps, uid

from tests.support.slide_files import shrink

TILED = {"tile": (64, 64), "photometric": "rgb"}


def padded(pixels, tile, value=255):
    gaps = [(0, -side % tile) for side in pixels.shape[:2]] + [(0, 0)] * (pixels.ndim - 2)
    return np.pad(pixels, gaps, constant_values=value)


def tiles_of(pixels, side=64):
    """Each whole tile by its left and top."""
    whole = padded(pixels, side)
    return {
        (left, top): np.ascontiguousarray(whole[top : top + side, left : left + side])
        for top in range(0, whole.shape[0], side)
        for left in range(0, whole.shape[1], side)
    }


def ycbcr(pixels):
    return np.asarray(Image.fromarray(pixels).convert("YCbCr"))


def write_pages(path, pages, **file_options):
    """A TIFF of (pixels, options) pairs."""
    with tifffile.TiffWriter(path, **file_options) as tiff:
        for pixels, options in pages:
            tiff.write(pixels, **{**TILED, "metadata": None, **options})
    return path


def write_ome(path, scenes, mpp=2.0, **options):
    """An OME-TIFF with a pyramid in SubIFDs for each scene."""
    scale = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
    pages = []
    for pixels in scenes:
        pages.append((pixels, {"subifds": 1, "metadata": dict(scale), **options}))
        pages.append((shrink(pixels, 4), {"subfiletype": 1, **options}))
    return write_pages(path, pages, ome=True)


def write_scn(path, regions, glass=(4000, 3000), overview=None, **options):
    """Each region is its focal planes, its corner on the glass in µm, and its scale."""
    pages, images = [], ""
    overview = overview or (0, 0, *glass)
    view = np.full((overview[3] // 20, overview[2] // 20, 3), 200, np.uint8)
    for planes, corner, mpp in [([view], overview[:2], 20), *regions]:
        listed = ""
        for z, plane in enumerate(planes):
            for r, level in enumerate([plane, shrink(plane, 4)]):
                size = f'sizeX="{level.shape[1]}" sizeY="{level.shape[0]}"'
                listed += f'<dimension {size} r="{r}" z="{z}" ifd="{len(pages)}"/>'
                scale = {"resolution": (1e4 / mpp / 4**r,) * 2, "resolutionunit": "centimeter"}
                pages.append((level, scale | options))
        height, width = (round(side * mpp * 1000) for side in plane.shape[:2])
        images += (
            f'<image name="image_{len(pages)}"><pixels>{listed}</pixels><view sizeX="{width}" '
            f'sizeY="{height}" offsetX="{corner[0]}000" offsetY="{corner[1]}000"/><scanSettings>'
            f"<objectiveSettings><objective>{10 / mpp:g}</objective></objectiveSettings>"
            "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )
    pages[0][1]["description"] = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{glass[0]}000" sizeY="{glass[1]}000">{images}</collection></scn>'
    )
    return write_pages(path, pages)


def write_bif(path, pixels, overlap=0):
    """A Ventana file whose tiles are joined in a direction that OpenSlide declines."""
    joint = (
        f'Direction="DOWN" Tile1="1" Tile2="2" OverlapX="{overlap}" OverlapY="0" Confidence="99"'
    )
    stitching = (
        '<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" Width="64" Height="64" NumRows="4" '
        f'NumCols="5" Pos-X="0" Pos-Y="0"><TileJointInfo {joint}/></ImageInfo></SlideStitchInfo>'
        '<AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    scanner = '<Metadata><iScan Magnification="20" ScanRes="0.5" Z-layers="1"/></Metadata>'

    def page(description, xml=None):
        tags = [(700, "B", len(xml), xml.encode())] if xml else []
        return {"description": description, "extratags": tags}

    pages = [
        (np.zeros((400, 400, 3), np.uint8), page("Label_Image", scanner)),
        (pixels, page("level=0 mag=20 quality=90", stitching)),
        (padded(shrink(pixels, 2), 64), page("level=1 mag=10 quality=90")),
    ]
    return write_pages(path, pages)


def write_philips(path, pixels, **options):
    """Every level is padded to whole tiles."""
    factors = (1, 2, 4, 8)

    def spacing(factor):
        value = f"&quot;{factor * 0.0005}&quot;"
        return f'<Attribute Name="DICOM_PIXEL_SPACING">{value} {value}</Attribute>'

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(factor)}</DataObject>'
        for factor in factors
    )
    xml = (
        '<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">'
        f'<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>{spacing(1)}'
        f'<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{levels}</Array>'
        "</Attribute></DataObject></Array></Attribute></DataObject>"
    )
    pages = [
        (padded(shrink(pixels, f), 64), {"subfiletype": int(f > 1), **options}) for f in factors
    ]
    pages[0][1].update(description=xml, software="Philips DP v1.0")
    return write_pages(path, pages)


def item(**elements):
    dataset = pydicom.Dataset()
    dataset.update(elements)
    return dataset


def write_instance(
    path,
    pixels,
    frames=None,
    encode=lambda tile: imagecodecs.jpeg8_encode(tile, 95, subsampling="444"),
    syntax=uid.JPEGBaseline8Bit,
    mpp=0.5,
    pack=encaps.encapsulate,
    **elements,
):
    """A DICOM file of a level the size of `pixels`, with its tiles or else those `frames`."""
    frames = [encode(tile) for tile in frames or tiles_of(pixels).values()]
    measures = item(PixelSpacing=[mpp / 1000] * 2)
    bits = 8 * pixels.itemsize
    usual = {
        "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
        "SOPInstanceUID": uid.generate_uid(entropy_srcs=[path.name]),
        "SeriesInstanceUID": "1.2.3",
        "ImageType": ["DERIVED", "PRIMARY", "VOLUME", "NONE"],
        "DimensionOrganizationType": "TILED_FULL",
        "SharedFunctionalGroupsSequence": [item(PixelMeasuresSequence=[measures])],
        "PhotometricInterpretation": "YBR_FULL",
        "TotalPixelMatrixColumns": pixels.shape[1],
        "TotalPixelMatrixRows": pixels.shape[0],
        "NumberOfFrames": len(frames),
        "SamplesPerPixel": 3 if pixels.ndim == 3 else 1,
    }
    usual |= {"Rows": 64, "Columns": 64, "PlanarConfiguration": 0, "PixelRepresentation": 0}
    usual |= {"BitsAllocated": bits, "BitsStored": bits, "HighBit": bits - 1}
    level = item(**usual | elements)
    level.add_new("PixelData", "OB", pack(frames))
    level.file_meta = pydicom.FileMetaDataset()
    level.file_meta.TransferSyntaxUID = syntax
    level.save_as(path, enforce_file_format=True)
    return path


def write_czi(path, blocks, codec=0, mpp=2.0):
    """Each block is its RGB or grey pixels, its corner, its step and its plane, as {"S": 1}."""

    def segment(kind, data):
        return struct.pack("<16sqq", kind, len(data), len(data)) + data

    encode = {
        1: lambda pixels: imagecodecs.jpeg8_encode(pixels, 98, subsampling="444"),
        2: lambda pixels: imagecodecs.lzw_encode(bytes(pixels)),
        4: imagecodecs.jpegxr_encode,
        5: imagecodecs.zstd_encode,
    }.get(codec, bytes)
    body, entries, start = b"", b"", 32 + 512
    for number, (pixels, (x, y), step, plane) in enumerate(blocks):
        height, width = pixels.shape[:2]
        axes = [(b"X", x, width * step, width), (b"Y", y, height * step, height)]
        axes += [(axis.encode(), at, 1, 1) for axis, at in ({"C": 0} | plane).items()]
        axes += [(b"M", number, 1, 1)] * (step == 1)
        kind = 3 * (pixels.ndim == 3) + pixels.itemsize - 1
        at = start + len(body)
        entry = struct.pack("<2siqiiB5xi", b"DV", kind, at, 0, codec, 2 * (step > 1), len(axes))
        entry += b"".join(struct.pack("<4siifi", a, s, n, 0, kept) for a, s, n, kept in axes)
        # JPEG and JPEG XR are given RGB, and record the order themselves.
        stored = pixels[..., ::-1] if pixels.ndim == 3 and codec not in (1, 4) else pixels
        data = bytes(encode(np.ascontiguousarray(stored)))
        if codec == 4:
            data = data.replace(b"\x77\x76\x8d\xc9\x0d", b"\x77\x76\x8d\xc9\x0c")  # BGR, as ZEN
        head = struct.pack("<iiq", 0, 0, len(data)) + entry
        body += segment(b"ZISRAWSUBBLOCK", head.ljust(256, b"\0") + data)
        entries += entry
    xml = (
        '<ImageDocument><Metadata><Scaling><Items><Distance Id="X">'
        f"<Value>{mpp / 1e6}</Value></Distance></Items></Scaling></Metadata></ImageDocument>"
    ).encode()
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<ii248x", len(xml), 0) + xml)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(blocks)) + entries)
    end = start + len(body)
    header = struct.pack("<ii40xiqqiq", 1, 0, 0, end + len(metadata), end, 0, 0).ljust(512, b"\0")
    path.write_bytes(segment(b"ZISRAWFILE", header) + body + metadata + directory)
    return path


def write_vsi(path, stacks):
    """Each stack is its name, its pixels and its scale. The first tile of each is not scanned."""

    def volume(*fields):
        data, at = b"", 24
        for number, (tag, kind, content) in enumerate(fields, 1):
            at += 16 + len(content)
            data += struct.pack("<iiiI", kind, tag, at * (number < len(fields)), len(content))
            data += content
        return struct.pack("<HHIqII", 24, 21321, 0, 24, len(fields), 0) + data

    nested, images = 0x1000_0001, []
    for number, (name, pixels, mpp) in enumerate(stacks, 1):
        box = struct.pack("<4i", 0, 0, pixels.shape[1], pixels.shape[0])
        external = volume((20005, 5, struct.pack("<i", 1)), (2053, 259, box))
        title = f"{name}\0".encode("utf-16-le")
        scale, unit = struct.pack("<2d", mpp, mpp), "10^-6m^1\0".encode("utf-16-le")
        properties = volume((2030, 8192, title), (2019, 260, scale), (2020, 8192, unit))
        frame = volume((2018, nested, external))
        images.append((2001, nested, volume((2002, nested, frame), (2005, nested, properties))))
        _write_ets(path.parent / f"_{path.stem}_" / f"stack{number}" / "frame_t.ets", pixels)
    tags = volume((2000, nested, volume(*images)))
    # The tags lie between the TIFF header and a directory of one grey pixel.
    fields = {256: 1, 257: 1, 258: 8, 262: 1, 273: 0, 279: 1}
    directory = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in fields.items())
    start = b"II*\0" + struct.pack("<I", 8 + len(tags))
    path.write_bytes(start + tags + struct.pack("<H", len(fields)) + directory + bytes(4))
    return path


def _write_ets(path, pixels):
    data, chunks = b"", []
    for level in (0, 1):
        for (left, top), tile in tiles_of(shrink(pixels, 2**level)).items():
            if level or left or top:
                encoded = imagecodecs.jpeg8_encode(tile, 95, subsampling="444")
                place = left // 64, top // 64, 0, level
                chunks.append(struct.pack("<4x4iqI4x", *place, 292 + len(data), len(encoded)))
                data += encoded
    head = struct.pack("<4s3IQI4xQI20x", b"SIS", 64, 2, 4, 64, 228, 292 + len(data), len(chunks))
    layout = struct.pack("<4s9I108x2I72x", b"ETS", 0, 2, 3, 4, 2, 95, 64, 64, 1, 0, 1)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(head + layout + data + b"".join(chunks))


def write_zarr(path, pixels, axes="cyx", version=3, mpp=2.0, name="scan", **options):
    """An OME-Zarr image of two levels. Any `z` has three planes, of which the middle one shows."""
    group, datasets = zarr.open_group(path, mode="a", zarr_format=version), []
    for number, factor in enumerate((1, 2)):
        level = shrink(pixels, factor)
        stack = np.stack([0 * level, level, 0 * level])[None]
        stack = stack[tuple(slice(None) if a in axes else -(a == "z") * 2 for a in "tzyxc")]
        kept = [axis for axis in "tzyxc" if axis in axes]
        stack = stack.transpose([kept.index(axis) for axis in axes])
        chunks = tuple(128 if axis in "yx" else 1 for axis in axes)
        group.create_array(str(number), data=stack, chunks=chunks, **options)
        scale = [mpp * factor if axis in "yx" else 1 for axis in axes]
        steps = [{"type": "scale", "scale": scale}]
        datasets.append({"path": str(number), "coordinateTransformations": steps})
    listed = [{"name": a, **({"unit": "micrometer"} if a in "yx" else {})} for a in axes]
    attributes = {"multiscales": [{"name": name, "axes": listed, "datasets": datasets}]}
    group.attrs.update({"ome": attributes} if version == 3 else attributes)
    return path
