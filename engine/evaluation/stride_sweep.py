"""Index a few slides at several strides, away from the archive, and measure what each does."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, replace
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from engine.errors import SlideScoutError
from engine.evaluation.readable import readable_slides
from engine.evaluation.region_experiment import keypoint_notes, resolved, run_queries
from engine.evaluation.region_methods import region_method
from engine.evaluation.stride_cost import stored_bytes
from engine.evaluation.trials import UnsavedRun
from engine.ingest.encoding import load_networks, run_task, task_for
from engine.limits import check_range
from engine.progress import OnProgress, ignore_progress, portion, step_of
from engine.records.experiments import MOST_SLIDES, RegionSettings, SweepSettings, stride_name
from engine.records.runs import OVERALL, Figure
from engine.records.sets import EmbeddingSet
from engine.records.slides import SlideRecord
from engine.sets.kinds import kind_of
from engine.sets.opened import OpenSet, OpenSets
from engine.sets.settings import region_set
from engine.store.folder import Store


def measure_strides(
    searched: OpenSet, settings: SweepSettings, on_progress: OnProgress
) -> UnsavedRun:
    """Try the set's own method and encoder at each stride."""
    check_range("number of slides", settings.slides, 1, MOST_SLIDES)
    if not settings.strides:
        raise SlideScoutError("A sweep needs strides. Give some, such as 40 60 112.")
    asking = resolved(RegionSettings(count=settings.count, seed=settings.seed), searched.slides)
    strides = sorted(set(settings.strides))
    sets = [region_set(searched.snapshot, stride=stride) for stride in strides]
    readable, notes = readable_slides(searched)
    slides = [
        replace(slide, path=str(searched.store.path_of(slide)))
        for slide in sample_slides(readable, settings.slides, settings.seed)
    ]
    load_networks([searched.embedding_set])
    with tempfile.TemporaryDirectory(prefix="slidescout-", ignore_cleanup_errors=True) as folder:
        store, methods, costs = Store(Path(folder)), {}, []
        open_sets = OpenSets(store)
        for number, chosen in enumerate(sets):
            stage = step_of(portion(on_progress, 0, 0.6), number, len(sets))
            seconds = _encode(store, slides, chosen, stage)
            scratch, name = open_sets.similar(chosen.name), stride_name(chosen.stride)
            for each in filter(None, vars(open_sets.for_search(chosen.name)).values()):
                each.update_index()
            methods[name] = region_method(open_sets, chosen.name, ignore_progress)
            measured = {
                "anchors": float(scratch.counts.sum()),
                "megabytes": sum(stored_bytes(scratch)) / 1e6,
                "index_seconds": seconds,
            }
            costs += [Figure(name, OVERALL, "All", *cost) for cost in measured.items()]
        trials, query_notes = run_queries(
            open_sets.similar(), slides, methods, asking, portion(on_progress, 0.6, 1)
        )
    return UnsavedRun(
        f"Strides {', '.join(map(str, strides))} on {len(slides)} slides",
        asdict(replace(settings, strides=strides, slides=len(slides)))
        | {"queries": asking.queries, "embedding_set": searched.embedding_set.name},
        trials,
        notes + keypoint_notes([searched]) + query_notes,
        searched.snapshot.slides,
        costs,
    )


def sample_slides(slides: Sequence[SlideRecord], count: int, seed: int) -> list[SlideRecord]:
    """Slides at random, in pairs of patients with one label where there are such pairs."""
    by_label: defaultdict[str | None, dict[str, SlideRecord]] = defaultdict(dict)
    shuffled = [slides[at] for at in np.random.default_rng(seed).permutation(len(slides))]
    for slide in shuffled:
        by_label[slide.label].setdefault(slide.patient_key, slide)
    patients = [list(own.values()) for label, own in by_label.items() if label]
    pairs = [list(zip(own[::2], own[1::2], strict=False)) for own in patients]
    paired = [slide for turn in zip_longest(*pairs, fillvalue=()) for slide in chain(*turn)]
    return list({slide.slide_id: slide for slide in paired + shuffled}.values())[:count]


def _encode(
    store: Store, slides: Sequence[SlideRecord], chosen: EmbeddingSet, on_progress: OnProgress
) -> float:
    """Add the slides to a new set, with their ids and labels, and return the seconds it took."""
    fresh = replace(chosen, projection=None, fitted_on=0, frozen=False)
    sets = [fresh, *filter(None, [kind_of(fresh).partner(fresh)])]
    started, entries = time.perf_counter(), []
    for number, slide in enumerate(slides):
        task = task_for(store, Path(slide.path), slide, sets)
        stage = step_of(on_progress, number, len(slides))
        entries.append(run_task(task, stage))
    seconds = time.perf_counter() - started
    store.catalog.add(sets, entries)
    return seconds
