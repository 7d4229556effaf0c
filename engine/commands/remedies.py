"""Each remedy as a command or a flag."""

from engine.notes import Remedy

REMEDIES = {
    Remedy.ADD_LABELS: "Add labels with `slidescout label TABLE`.",
    Remedy.ADD_SLIDES: "Add some slides with `slidescout index`.",
    Remedy.ADD_TO_SET: "Add it with `slidescout index`, or choose another set with --set.",
    Remedy.CHOOSE_AGAIN: "To change that, give --column ROLE=HEADER.",
    Remedy.CHOOSE_COLUMN: "Settle it with --column ROLE=HEADER.",
    Remedy.EMBED_PATCHES: "Run `slidescout embed-patches` again.",
    Remedy.GIVE_LABEL: "Give it with --label.",
    Remedy.GIVE_SCALE: "If that is wrong, give --mpp, or an mpp column in --labels.",
    Remedy.GIVE_WEIGHTS: "Give the file to `slidescout index` with --weights FILE.",
    Remedy.IMPORT_FEATURES: "Run `slidescout import-features` on the slides' files.",
    Remedy.INDEX_AGAIN: "Run `slidescout index` on the slides again.",
    Remedy.INDEX_FILE: "To add it all the same, run `slidescout index` on it.",
    Remedy.INDEX_FINER: "Zoom out, or index the slides with a smaller --finest-mpp.",
    Remedy.INDEX_URICA: "Index the slides with `--method urica`.",
    Remedy.LIST_RUNS: "`slidescout runs` lists them.",
    Remedy.LIST_SLIDES: "`slidescout slides` lists the ids.",
    Remedy.NAME_ENCODER: "Name the encoder that they were made for with --encoder.",
    Remedy.NAME_SET: "Name the set of its encoder with --set.",
    Remedy.NAME_SLIDE: "Name the slide that they were drawn on with --on.",
    Remedy.REMOVE_SET: "Failing that, run `slidescout sets --remove NAME` and index again.",
    Remedy.REPAIR: "Run `slidescout doctor`.",
    Remedy.RESTORE: "`slidescout doctor --restore` uses the archive's own copy.",
    Remedy.SWITCH_SET: "Search the other set with --set, or run `slidescout sets --similar NAME`.",
    Remedy.TRAIN: "Run `slidescout train`.",
}
