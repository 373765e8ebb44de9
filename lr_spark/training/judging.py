"""Measure a model: on any source, and at the end of training with its threshold and quality gates."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from scipy import special

from lr_spark.errors import InputError, RejectedModel
from lr_spark.features.names import Names
from lr_spark.features.source import Source
from lr_spark.model.fitted import FittedModel
from lr_spark.model.metrics import Tally, metrics_of, tally_blocks
from lr_spark.model.scoring import Counts, Evaluation, Scorer
from lr_spark.options import CellOptions, FitOptions
from lr_spark.progress import log, status
from lr_spark.training.fit import Fit
from lr_spark.training.prepare import Dataset

HEADLINE = ("rows", "log_loss", "accuracy", "precision", "recall", "f1", "auc_roc", "auc_pr", "ks", "brier")


def evaluate(source: Source, scorer: Scorer, drop_unlabelled: bool) -> Evaluation:
    evaluation = source.reduce(scorer.parser.names, scorer.evaluate)
    unlabelled = evaluation.counts["rows", "missing_label"]
    if unlabelled and not drop_unlabelled:
        raise InputError(
            f"The label {scorer.parser.label!r} is missing in {unlabelled:,} rows. Fill it in, or pass --missing drop."
        )
    if not evaluation.tally.rows:
        raise InputError("There are no rows to evaluate the model on. Check the input, --where and --holdout.")
    log_counts(evaluation.counts)
    return evaluation


def evaluation_report(model: FittedModel, evaluation: Evaluation) -> dict[str, Any]:
    counts = evaluation.counts
    found = {"missing": counts.of("missing"), "unseen": counts.of("unseen")}
    return metrics_of(model, evaluation.tally) | found | {"rows_without_label": counts["rows", "missing_label"]}


def log_counts(counts: Counts) -> None:
    for what, told in (("missing", "Missing values"), ("unseen", "Levels that training never saw, which contribute 0")):
        if found := counts.of(what):
            log.info("%s: %s", told, ", ".join(f"{rows:,} in {name}" for name, rows in list(found.items())[:30]))
    if unlabelled := counts["rows", "missing_label"]:
        log.info("Left out %s rows with no label", f"{unlabelled:,}")


def check_validation(validation: Source, data: Dataset) -> None:
    """Before any fitting, so that a column that it lacks does not cost the fit."""
    names = Names(validation.outline.with_fields().schema.names, "The validation data")
    roles = [name for role, name in data.roles.items() if role in ("label", "offset")]
    for name in [*roles, *(column.name for column in data.plan.encoding.columns)]:
        names.require(name, "The model needs it: add or rename it.")


def judge(fitted: Fit, data: Dataset, options: FitOptions, source: Source, validation: Source | None) -> Fit:
    """On the validation data or the holdout if there is one, else on the training rows."""
    status("Measuring the model")
    model, judged_on = fitted.model, "validation" if validation else "holdout" if options.holdout else "training"
    measure: Callable[[FittedModel], Evaluation] = partial(_on_training_rows, data)
    if judged_on != "training":
        measure = partial(_on_other_rows, validation or source, data, options)
    evaluation = measure(model)
    if options.tunes_threshold:
        model = replace(model, threshold=_tuned_threshold(evaluation.tally, str(options.threshold)))
        evaluation = measure(model)
    metrics = evaluation_report(model, evaluation)
    headline = {"on": judged_on} | {name: metrics[name] for name in HEADLINE}
    model = replace(model, summary=model.summary | {"metrics": headline})
    return replace(
        fitted, model=model, details=fitted.details | {"metrics": headline | metrics}, tally=evaluation.tally
    )


def _on_training_rows(data: Dataset, model: FittedModel) -> Evaluation:
    # Blocks are measured from their anchors, and the tasks need no vocabulary.
    coefficients = model.coefficients.copy()
    coefficients[:, -1] += coefficients @ data.plan.anchor
    classes_only = replace(model.encoding, columns=(), crosses=())
    bare = replace(model, coefficients=coefficients, encoding=classes_only, statistics={})
    return Evaluation(data.blocks.reduce(partial(tally_blocks, bare), 2**21 * min(len(coefficients), 16)), Counts())


def _on_other_rows(source: Source, data: Dataset, options: FitOptions, model: FittedModel) -> Evaluation:
    split = data.parser.split if options.holdout else None
    split = split and replace(split, take_held_out=True, folds=0)
    scorer = Scorer.bind(model, source.outline, CellOptions()).with_labels(source.outline, None, None, split)
    return evaluate(source, scorer, options.missing == "drop")


def _tuned_threshold(tally: Tally, criterion: str) -> float:
    (ranking,) = tally.rankings
    if not ranking.defined:
        raise InputError("The held-out rows have one class only, so --threshold cannot be tuned. Hold out more.")
    return float(special.expit(ranking.best_cut(criterion)))


def check_gates(model: FittedModel, options: FitOptions) -> None:
    metrics = model.summary["metrics"]
    auc, loss, rest = (
        metrics["auc_roc"],
        metrics["log_loss"],
        "No model was published; check the data, or ease the gate.",
    )
    if options.min_auc is not None and (auc is None or auc < options.min_auc):
        found = "undefined, with one class" if auc is None else f"{auc:.4f}"
        raise RejectedModel(f"The {metrics['on']} AUC is {found}, under --min-auc {options.min_auc}. {rest}")
    if options.max_log_loss is not None and not loss <= options.max_log_loss:
        raise RejectedModel(
            f"The {metrics['on']} log-loss is {loss:.4f}, over --max-log-loss {options.max_log_loss}. {rest}"
        )
