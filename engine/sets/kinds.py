"""Every kind of set, the one to prefer first."""

from engine.records.sets import EmbeddingSet
from engine.sets.anchors import Anchors
from engine.sets.imported import Imported
from engine.sets.keypoints import Keypoints
from engine.sets.kind import Kind
from engine.sets.patches import Patches
from engine.sets.windows import Windows

KINDS: dict[str, Kind] = {
    kind.method: kind for kind in (Keypoints(), Anchors(), Windows(), Patches(), Imported())
}


def kind_of(chosen: EmbeddingSet) -> Kind:
    """How a set is encoded, stored, indexed and queried."""
    return KINDS[chosen.method]
