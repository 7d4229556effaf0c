"""Slide search on public data, through the product's own code.

    python -m benchmarks.slide_search features DIR [--seeds 3]
    python -m benchmarks.slide_search pixels DIR [--encoder dinov2-small]

For `features`, DIR holds features/ and a labels.csv with site, hospital and split. For `pixels`,
it holds images and a labels.csv with patient. docs/benchmarks.md explains each figure.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.support import records
from engine.archive import Archive
from engine.cases.banks import Banks
from engine.cases.ranking import Bank
from engine.commands.output import table_text
from engine.ingest.labels import with_labels
from engine.learning.model import SlideModel, describe_bags
from engine.learning.splits import patient_folds
from engine.records.cases import Filter
from engine.records.slides import IndexReport, SlideLabels

K = 5


def majority(labels: Sequence[str | None]) -> str | None:
    """The commonest label of the hits. A tie goes to the better ranked; no hits are a miss."""
    return Counter(labels).most_common(1)[0][0] if labels else None


def compare_on_features(archive: Archive, folder: Path, seeds: int) -> None:
    """Train on `train`, keep `val` as the bank, and query with `test` within each query's site."""
    banks = Banks(archive._store)
    labels = folder / "labels.csv"
    _require_all(archive.import_features(folder / "features", encoder="given", labels=labels))
    scores: defaultdict[str, list[list[float]]] = defaultdict(list)
    for seed in range(seeds):
        started, cpu = time.perf_counter(), time.process_time()
        tested = archive.train(seed=seed)
        print(
            f"seed {seed}: trained in {time.perf_counter() - started:.0f} s "
            f"({time.process_time() - cpu:.0f} s of CPU); label accuracy {tested.accuracy:.1%}, "
            f"calibration error {tested.calibration_error:.1%}",
            flush=True,
        )
        for name, bank, filter in _methods(archive, banks):
            scores[name].append([_majority_vote(bank, filter, apart) for apart in (False, True)])
    rows = [
        [name, *(f"{np.mean(run):.1f} ± {np.std(run):.1f}" for run in np.transpose(runs))]
        for name, runs in scores.items()
    ]
    print(table_text([f"mMV@{K}, {seeds} seeds", "any hospital", "other hospitals only"], rows))

    timed = [archive.similar(slide.slide_id, same_site=True) for slide in archive.slides()[::25]]
    print(f"a search by id: {1000 * np.median([result.seconds for result in timed]):.1f} ms")


def run_from_pixels(archive: Archive, folder: Path, encoder: str) -> None:
    """Hold each fold's patients out of CLAM and of the slide model, and query with their images."""
    _require_all(archive.index(folder, labels=folder / "labels.csv"))
    cases, slides = archive.cases, records(archive)
    anchors = archive.sets.able("similar")[0].name
    _require_all(cases.embed_patches(encoder, selection="off"))
    unselected = archive.sets.able("slide")[0].name
    right: defaultdict[str, list[list[bool]]] = defaultdict(list)
    patches: defaultdict[str, list[int]] = defaultdict(list)
    for fold in patient_folds(slides, np.arange(len(slides)), "label", seed=0):
        held = [slides[position] for position in fold.validation]
        splits = {s.slide_id: {"split": "test" if s in held else "train"} for s in slides}
        archive._store.catalog.edit(
            {
                name: partial(with_labels, labels=SlideLabels(columns=c))
                for name, c in splits.items()
            }
        )
        _require_all(cases.embed_patches(encoder, selection="retrain"))
        selected = archive.sets.able("slide")[0].name
        sets = {anchors: anchors, unselected: unselected, f"{unselected} with CLAM": selected}
        for title, name in sets.items():
            archive.train(embedding_set=name)
            members = archive._store.catalog.snapshot().members[name]
            patches[title] += [member.count for member in members.values()]
            for slide in held:
                auto, sr = (
                    archive.similar(slide.slide_id, k=K, filter=filter, embedding_set=name)
                    for filter in ("auto", "sr")
                )
                votes = [majority([hit.label for hit in found.hits]) for found in (auto, sr)]
                right[title].append(
                    [said == slide.label for said in (auto.predicted_label, *votes)]
                )
        print(f"{len(right[anchors])} of {len(slides)} images scored", flush=True)
    rows = [
        [title, f"{np.mean(patches[title]):.1f}", *(f"{x:.1f}" for x in 100 * np.mean(ok, axis=0))]
        for title, ok in right.items()
    ]
    print(table_text(["set", "patches", "label accuracy", f"mMV@{K} auto", f"mMV@{K} sr"], rows))


def _methods(archive: Archive, banks: Banks) -> Iterator[tuple[str, Bank, Filter]]:
    opened = banks.get(None)
    assert opened.model is not None

    def described_by(model: SlideModel | None) -> Bank:
        descriptions = describe_bags(
            model, (archive._store.vectors.bag(member.key) for member in opened.members)
        )
        return Bank(opened.bank.slides, descriptions, model.labels if model else None)

    untrained, paper = described_by(None), described_by(opened.model.as_in_paper())
    yield "mean pooling", untrained, "none"
    yield "auto, before any training", untrained, "auto"
    yield "CLEAR-WSI, no filter", paper, "none"
    yield "CLEAR-WSI, SR", paper, "sr"
    yield "auto, the bank's labels hidden", replace(opened.bank, uses_confirmed=False), "auto"
    yield "auto", opened.bank, "auto"
    yield "CLEAR-WSI, CI (an oracle)", paper, "ci"


def _majority_vote(bank: Bank, filter: Filter, other_hospitals: bool) -> float:
    right = []
    for row in np.flatnonzero(bank.sharing("split", "test")).tolist():
        slide = bank.slides[row]
        allowed = bank.sharing("split", "val") & bank.sharing("site", slide.site)
        allowed &= bank.other_patients(slide)
        if other_hospitals:
            allowed &= ~bank.sharing("hospital", slide.hospital)
        hits = bank.rank(bank.query(row), K, filter, allowed).rows
        right.append(majority([bank.slides[hit].label for hit in hits]) == slide.label)
    return 100 * float(np.mean(right))


def _require_all(report: IndexReport) -> None:
    if errors := [result.error for result in report.files if result.error]:
        raise SystemExit("\n".join(errors))


def main() -> None:
    """Run one of the two comparisons."""
    parser = argparse.ArgumentParser(description="Slide search on public data.")
    parser.add_argument("source", choices=("features", "pixels"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--encoder", default="dinov2-small")
    parser.add_argument("--archive", type=Path, help="keep the encoded slides here, to rerun")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        archive = Archive.open(args.archive or scratch)
        if args.source == "features":
            compare_on_features(archive, args.folder, args.seeds)
        else:
            run_from_pixels(archive, args.folder, args.encoder)


if __name__ == "__main__":
    main()
