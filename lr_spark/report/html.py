"""report.html: one page with no scripts, fonts or images to fetch."""

from functools import cache
from importlib import resources

import jinja2

from lr_spark.report import charts
from lr_spark.report.curves import curve_figures
from lr_spark.report.heat_maps import cross_figures
from lr_spark.report.wording import number, summary_lines
from lr_spark.training.fit import Fit

MOST_COLUMNS, MOST_CLASSES = 300, 12


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["number"] = number
    return environment.from_string(resources.files("lr_spark.report").joinpath("report.html.j2").read_text("utf-8"))


def render_report(fitted: Fit) -> str:
    model, details = fitted.model, fitted.details
    summary, metrics = model.summary, details.get("metrics", {})
    figures = []
    if fitted.tally is not None:
        figures += charts.rankings_and_calibration(
            dict(zip(model.row_classes, fitted.tally.rankings, strict=True)), metrics["calibration"]
        )
    fitting = charts.convergence(details.get("history", []), summary["options"]["tol"])
    if "cv" in fitted.tables:
        fitting += charts.tuning(fitted.tables["cv"], fitted.tables["path"])
    effects = summary["largest_effects"]
    reach = max((abs(effect.get(end, 0)) for effect in effects for end in ("effect", "low", "high")), default=1)
    columns = details.get("columns", [])
    if len(columns) > MOST_COLUMNS:
        columns = sorted(columns, key=lambda column: column["treatment"] == "number")
    (curves, more_curves), (crosses, more_crosses) = curve_figures(fitted), cross_figures(fitted)
    return _template().render(
        model=model,
        summary=summary,
        lines=summary_lines(summary),
        complaint=fitted.complaint,
        metrics=metrics,
        show_confusion=0 < len(metrics.get("classes", ())) <= MOST_CLASSES,
        effects=effects,
        percent=lambda value: round(50 + 49 * value / reach, 2),
        curves=curves,
        more_curves=more_curves,
        crosses=crosses,
        more_crosses=more_crosses,
        quality=figures,
        fitting=fitting,
        columns=columns[:MOST_COLUMNS],
        more_columns=max(0, len(columns) - MOST_COLUMNS),
        left_out=details.get("rows_left_out", {}),
    )
