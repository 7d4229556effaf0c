"""Each remedy as a page and a button, or as a command where no page does it."""

from engine.notes import Remedy

REMEDIES = {
    Remedy.ADD_LABELS: "On the Archive page, click Add a label table.",
    Remedy.ADD_SLIDES: "On the Archive page, click Add slides.",
    Remedy.ADD_TO_SET: "On the Archive page, click Add slides, or choose another set under Sets.",
    Remedy.CHOOSE_AGAIN: "You can choose again whenever you add the table.",
    Remedy.CHOOSE_COLUMN: "Settle it in the lists under the table's first rows.",
    Remedy.EMBED_PATCHES: "On the Memory bank page, click Another encoder.",
    Remedy.GIVE_LABEL: "On the Archive page, open the slide and give it a diagnosis.",
    Remedy.GIVE_SCALE: "If that is wrong, open the slide on the Archive page and enter its scale.",
    Remedy.GIVE_WEIGHTS: "Give the file in a terminal, with `slidescout index --weights FILE`.",
    Remedy.IMPORT_FEATURES: "On the Archive page, click Add feature files.",
    Remedy.INDEX_AGAIN: "On the Archive page, click Add slides and give their folder again.",
    Remedy.INDEX_FILE: "To add it all the same, click Add slides on the Archive page.",
    Remedy.INDEX_FINER: (
        "Zoom out, or click Add slides on the Archive page and give a finer scale under Options."
    ),
    Remedy.INDEX_URICA: (
        "On the Archive page, click Add slides and choose the method urica under Options."
    ),
    Remedy.LIST_RUNS: "The Metrics and Calibration pages list them.",
    Remedy.LIST_SLIDES: "The Archive page lists the slides.",
    Remedy.NAME_ENCODER: "Choose the encoder that they were made for under Add slides, Options.",
    Remedy.NAME_SET: (
        "On the Archive page, under Sets, use the set of its encoder to find similar slides."
    ),
    Remedy.NAME_SLIDE: "On the Search page, choose A drawn region.",
    Remedy.REMOVE_SET: (
        "Failing that, remove it under Sets on the Archive page, and add the slides again."
    ),
    Remedy.REPAIR: "Run `slidescout doctor` in a terminal.",
    Remedy.RESTORE: "In a terminal, `slidescout doctor --restore` uses the archive's own copy.",
    Remedy.SWITCH_SET: (
        "On the Archive page, under Sets, choose the set that finds similar tissue."
    ),
    Remedy.TRAIN: "On the Memory bank page, click Train.",
}
