"""One slide: its tissue, its tissue mask and its labels."""

import streamlit as st

from engine.archive import Archive
from engine.dashboard import drawing, parts, reach, viewer, wording
from engine.dashboard.layers import mask_picture
from engine.dashboard.navigation import go
from engine.dashboard.scales import scale_field
from engine.dashboard.slides.removing import confirm_removal
from engine.errors import SlideScoutError
from engine.figures import captions
from engine.figures.drawing import SAME_TISSUE
from engine.records.slides import ASSUMED_MPP, SlideInfo, SlideLabels

_FIELDS = {"label": "Diagnosis", "site": "Site", "patient": "Patient", "hospital": "Hospital"}
_SAVED = "labels_saved"


def show_detail(archive: Archive, slide: SlideInfo) -> None:
    """A whole page on one slide."""
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key="ss-title"):
        if st.button("All slides", icon=":material/arrow_back:"):
            go(archive, "archive")
        parts.heading(slide.slide_id, _size(slide), generated=slide.generated)
        if slide.width and st.button("Search a region", icon=":material/crop_free:"):
            go(archive, "search", by="box", slide=slide.slide_id)
        if st.button("Similar cases", icon=":material/hub:"):
            go(archive, "search", by="slide", slide=slide.slide_id)
        if st.button("Remove", icon=":material/delete:"):
            confirm_removal(archive, [slide.slide_id])
    stage, form = st.columns([3, 1], gap="medium")
    with stage:
        if slide.has_pixels:
            reach.warn_if_unreadable(archive, slide)
            _show_tissue(archive, slide)
        else:
            parts.no_pixels()
        parts.remark(f"{slide.path}, scene {slide.scene}" if slide.scene else str(slide.path))
        _offer_other_scenes(archive, slide)
    with form:
        for prediction in archive.cases.predictions(slide_ids=[slide.slide_id]).values():
            text = f"Predicted: {wording.predicted(prediction)}"
            parts.notice(text, "warning" if prediction.doubts else "plain")
        for warning in slide.warnings:
            parts.notice(warning, "warning")
        if slide.has_pixels and slide.mpp is None:
            parts.notice(f"No scale is stated, so {ASSUMED_MPP} µm/px is assumed.", "warning")
        _edit_labels(archive, slide)


def _offer_other_scenes(archive: Archive, slide: SlideInfo) -> None:
    others = (
        [one for one in archive.slides() if one.file_id == slide.file_id] if slide.scene else []
    )
    if len(others) > 1:
        with st.container(horizontal=True):
            for one in sorted(others, key=lambda one: one.scene):
                if st.button(f"Scene {one.scene}", disabled=one.scene == slide.scene):
                    go(archive, "archive", slide=one.slide_id)


def _size(slide: SlideInfo) -> str:
    if not slide.has_pixels:
        return "features only"
    finest = f"up to {captions.magnification(slide.mpp)}" if slide.mpp else None
    return captions.joined(captions.extent(drawing.whole_slide(slide), slide.mpp), finest)


def _show_tissue(archive: Archive, slide: SlideInfo) -> None:
    stage = st.container()
    layer = None
    if st.toggle("Tissue mask", help="Only the coloured tissue is indexed"):
        mask = archive.pictures.mask(slide.slide_id)
        if mask is None:
            parts.notice("This slide's mask is missing. Index the slide again.", "warning")
        else:
            picture = mask_picture(mask[..., 0] > 127, SAME_TISSUE)
            colours = [SAME_TISSUE] * 2
            layer = viewer.Layer.of(picture, drawing.whole_slide(slide), "Tissue", colours)
    with stage:
        viewer.show_slide(archive, slide, key="detail", layer=layer)


def _edit_labels(archive: Archive, slide: SlideInfo) -> None:
    # Each field starts afresh when its stored value changes.
    with st.form(f"labels-{slide.content_id}", border=False):
        typed = {
            column: st.text_input(title, slide.value(column) or "").strip()
            for column, title in _FIELDS.items()
        }
        scale = scale_field("Scale", slide.mpp)
        columns = dict(slide.columns)
        if columns:
            with st.expander("Other columns"):
                for number, (name, text) in enumerate(slide.columns.items()):
                    key = f"column-{slide.content_id}-{number}-{text}"
                    columns[name] = st.text_input(parts.literal(name), text, key=key).strip()
        if st.form_submit_button("Save", type="primary", width="stretch"):
            with parts.showing_errors():
                _save(archive, slide, typed, columns, scale())
    if st.session_state.pop(_SAVED, False):
        st.toast("Saved", icon=":material/check:")


def _save(
    archive: Archive,
    slide: SlideInfo,
    named: dict[str, str],
    columns: dict[str, str],
    mpp: float | None,
) -> None:
    if mpp is None and slide.mpp is not None:
        raise SlideScoutError(
            "Nothing was saved, since the scale is empty. "
            f"Give the right one, or {slide.mpp:.6g} to leave it as it is."
        )
    changed = {name: text for name, text in named.items() if text != (slide.value(name) or "")}
    labels = SlideLabels(
        **changed,
        mpp=None if mpp == slide.mpp else mpp,
        columns={name: text for name, text in columns.items() if text != slide.columns[name]},
    )
    if labels == SlideLabels():
        parts.notice("Nothing has changed, so there is nothing to save.")
        return
    archive.edit(slide.slide_id, labels)
    st.session_state[_SAVED] = True
    st.rerun()
