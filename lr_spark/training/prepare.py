"""Read the source once, decide the encoding, and leave blocks ready for passes."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from lr_spark.core.block import Block
from lr_spark.core.matrix import Array
from lr_spark.core.moments import Moments, measure
from lr_spark.core.shards import MemoryShards, Shards
from lr_spark.core.slab import joined
from lr_spark.features.chunks import Chunker
from lr_spark.features.kinds import Selection
from lr_spark.features.planning import Plan, make_plan
from lr_spark.features.profile import Profile
from lr_spark.features.source import Source
from lr_spark.options import FitOptions
from lr_spark.progress import log, status
from lr_spark.training.threads import one_blas_thread

SMALL_ENTRIES = 4_000_000  # up to here the driver solves faster than Spark can start a pass
SAMPLE_ENTRIES = 2_000_000


@dataclass(frozen=True)
class Staged:
    chunks: Shards
    chunker: Chunker
    profile: Profile
    plan: Plan
    roles: dict[str, str]


@dataclass(frozen=True)
class Prepared(Staged):
    blocks: Shards
    moments: Moments
    sample: list[Block]  # empty if the data is small, or too wide for a sample to help

    @property
    def class_totals(self) -> Array:
        classes = self.plan.encoding.classes
        totals = np.zeros(len(classes.names))
        for label, weight in self.profile.label_weights.items():
            totals[classes.index(label)] += weight
        return totals


def stage(source: Source, options: FitOptions) -> Staged:
    selection = Selection(source.outline, options)
    chunker = selection.first_guess()
    status("Reading the data")
    chunks, profile = source.stage(chunker)
    while (corrected := selection.corrected(chunker, profile)) != chunker:
        status("Reading again, now that each column's type is known")
        chunker = corrected
        chunks, profile = source.stage(chunker)
    return Staged(chunks, chunker, profile, make_plan(selection, chunker, profile), selection.roles)


@one_blas_thread()
def prepare(source: Source, options: FitOptions) -> Prepared:
    staged = stage(source, options)
    _describe(staged)
    encoding, counts = staged.plan.encoding, staged.profile.counts
    blocks = staged.chunks.map(partial(encoding.bind, staged.chunker.columns, staged.plan.anchor))
    small = counts["entries"] <= SMALL_ENTRIES
    fetch = small and options.distribute == "auto" and not isinstance(blocks, MemoryShards)
    stride = -(-counts["entries"] // SAMPLE_ENTRIES)
    sampled = not small and counts["rows"] // stride >= 20 * encoding.width
    status("Measuring the features")
    measuring = partial(measure, encoding.width, 1 if fetch else stride if sampled else None)
    moments = blocks.reduce(measuring, 16 * encoding.width)
    rows, moments.sample = joined(moments.sample, encoding.width), []
    if fetch:
        blocks, rows = MemoryShards([rows]), []
    return Prepared(**vars(staged), blocks=blocks, moments=moments, sample=rows)


def _describe(staged: Staged) -> None:
    encoding, counts = staged.plan.encoding, staged.profile.counts
    classes = encoding.classes
    told = [each for each in staged.plan.treatments if ";" in each["treatment"] or "left out:" in each["treatment"]]
    for each in told[:50]:
        log.info("Column %s: %s", each["column"], each["treatment"])
    if len(told) > 50:
        log.info("metrics.json tells what was done to %d more columns", len(told) - 50)
    for reason, rows in dropped_rows(staged.profile).items():
        log.info("Left out %s rows: %s", f"{rows:,}", reason.replace("_", " "))
    target = f"{len(classes.names)} classes"
    if classes.positive is not None:
        positive, negative = classes.names[classes.positive], classes.names[1 - classes.positive]
        target = f"the positive class is {positive!r}, against {negative!r}"
    log.info("Read %s rows and %s features; %s", f"{counts['rows']:,}", f"{encoding.width:,}", target)


def dropped_rows(profile: Profile) -> dict[str, int]:
    return {reason: rows for reason, rows in profile.counts.items() if rows and reason not in ("rows", "entries")}
