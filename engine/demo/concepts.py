"""The two concepts that the demo comes with. Glands and stroma are left for the user to teach."""

from engine.archive import Archive
from engine.progress import OnProgress

FAT, LYMPHOID = "Fat", "Lymphoid tissue"
_SIDE = 100
_BOXES = {
    FAT: ("colon-02-HE@820,640", "breast-11-HE@1320,140", "breast-12-HE@150,790",
          "lymph-node-22-HE@1400,680"),
    LYMPHOID: ("colon-01-HE@420,540", "lymph-node-21-HE@780,300",
               "lymph-node-22-HE@570,240", "lymph-node-27-HE@500,660",
               "lymph-node-27-HE@1080,500"),
    "glands": ("colon-01-HE@1010,120", "colon-06-HE@1290,650", "colon-07-HE@800,340",
               "breast-11-HE@810,830", "breast-12-HE@820,360"),
    "stroma": ("colon-01-HE@440,690", "colon-06-HE@510,1090", "breast-12-HE@1370,600",
               "lymph-node-21-HE@1480,690"),
}  # fmt: skip
CONCEPTS = (FAT, LYMPHOID)


def teach_concepts(archive: Archive, on_progress: OnProgress) -> None:
    """Teach and measure them, unless the user has concepts of their own or took out a slide."""
    present = {one.name for one in archive.concepts.all() if one.count("like")}
    needed = {box.partition("@")[0] for boxes in _BOXES.values() for box in boxes}
    if present - set(CONCEPTS) or needed - {slide.slide_id for slide in archive.slides()}:
        return
    for name in CONCEPTS:
        if name not in present:
            like, unlike = (
                [
                    f"{box},{_SIDE},{_SIDE}"
                    for kind, boxes in _BOXES.items()
                    for box in boxes
                    if (kind == name) == liked
                ]
                for liked in (True, False)
            )
            archive.concepts.teach(name, like, unlike)
    archive.concepts.measure(CONCEPTS, on_progress=on_progress)
