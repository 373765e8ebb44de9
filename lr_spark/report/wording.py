"""The summary in words, for the terminal and notebooks."""

from typing import Any


def number(value: float | None, digits: int = 5) -> str:
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"


def summary_lines(summary: dict[str, Any]) -> list[str]:
    verdict = "Converged" if summary["converged"] else f"NOT converged ({summary['stop_reason']})"
    gap = number(summary["gap"], 2) or "unknown"
    lines = [
        f"{verdict} after {summary['passes']:,} passes of {summary['solver']} in {summary['fit_seconds']:.2f} s: "
        f"objective {summary['objective']:.8f}, gap {gap} ({summary['gap_measure']})",
        f"{summary['rows']:,} rows, {summary['features']:,} features, {summary['nonzero']:,} non-zero coefficients; "
        f"λ = {summary['reg_param']:.4g}, L1 ratio {summary['l1_ratio']:g}",
    ]
    if metrics := summary.get("metrics"):
        figures = {"log-loss": metrics["log_loss"], "accuracy": metrics["accuracy"], "ROC AUC": metrics["auc_roc"]}
        lines.append(f"On {metrics['rows']:,} {metrics['on']} rows: {_listed(figures, 4)}")
    if overall := summary.get("inference"):
        names = {"deviance": "Deviance", "null_deviance": "null deviance", "aic": "AIC", "bic": "BIC"}
        names |= {"lr_statistic": "likelihood-ratio χ²", "lr_df": "df", "lr_p_value": "p"}
        lines.append(_listed({label: overall.get(name) for name, label in names.items()}, 7))
        if overall.get("aliased"):
            lines.append(f"Aliased: {', '.join(overall['aliased'][:30])}")
    return lines


def _listed(figures: dict[str, float | None], digits: int) -> str:
    return ", ".join(f"{label} {number(value, digits)}" for label, value in figures.items() if value is not None)
