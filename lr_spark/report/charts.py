"""Charts of the fit and the metrics, as inline SVG. They hold only numbers; names go in the page, which escapes."""

import math
import xml.etree.ElementTree as ElementTree
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import leather
import numpy as np
import pyarrow as pa

from lr_spark.core.matrix import Array
from lr_spark.model.sketch import Ranking
from lr_spark.report.ticks import round_step

WIDTH, HEIGHT, MOST_POINTS = 420, 300, 120
PALETTE = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#ca8a04", "#db2777", "#4d7c0f", "#475569")
GUIDE = "#94a3b8"
Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Figure:
    title: str
    caption: str
    svg: str
    legend: list[tuple[str, str]] = field(default_factory=list)  # colour, name


@dataclass(frozen=True)
class Axis:
    name: str
    ticks: Sequence[float]
    label: Callable[[float], str] = "{:g}".format


def _share(name: str) -> Axis:
    return Axis(name, [0, 0.2, 0.4, 0.6, 0.8, 1])


def _covering(name: str, values: Sequence[float], whole: bool = False, label: Any = "{:.4g}".format) -> Axis:
    low, high = min(values), max(values)
    step = max(float(whole), round_step(high - low or abs(high) or 1, most=5))
    first = math.floor(low / step)
    return Axis(name, [tick * step for tick in range(first, max(first + 1, math.ceil(high / step)) + 1)], label)


def _powers(name: str, exponents: Sequence[float]) -> Axis:
    return _covering(name, exponents, True, lambda exponent: f"1e{exponent:.0f}" if exponent else "1")


def _draw(x: Axis, y: Axis, lines: Sequence[Points], guides: Sequence[Points] = (), dots: bool = False) -> str:
    chart = leather.Chart()
    chart.set_x_scale(leather.Linear(float(x.ticks[0]), float(x.ticks[-1])))
    chart.set_y_scale(leather.Linear(float(y.ticks[0]), float(y.ticks[-1])))
    chart.add_x_axis(list(x.ticks), lambda value, *_: x.label(float(value)), x.name)
    chart.add_y_axis(list(y.ticks), lambda value, *_: y.label(float(value)), y.name)
    for guide in guides:
        chart.add_line(_floats(guide), stroke_color=GUIDE, width=1, stroke_dasharray="4 4")
    for points, colour in zip(lines, PALETTE, strict=False):
        chart.add_line(_floats(points), stroke_color=colour, width=2)
        if dots and len(points) <= 40:
            chart.add_dots(_floats(points), fill_color=colour, radius=3)
    return _svg(chart)


def _floats(points: Points) -> list[tuple[float, float]]:
    return [(float(x), float(y)) for x, y in points]


def _svg(chart: leather.Chart) -> str:
    # Leather draws a legend for any chart of several series; ours are in the page.
    for _, shape in chart._layers:
        shape.legend_to_svg = lambda *_: []
    root = ElementTree.Element("svg", viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img")
    root.append(chart.to_svg_group(WIDTH, HEIGHT))
    for path in root.iter("path"):
        path.set("d", " ".join(word if word in "ML" else f"{float(word):.1f}" for word in path.get("d", "").split()))
    return ElementTree.tostring(root, encoding="unicode")


def _thinned(x: Array, y: Array) -> Points:
    """Evenly along the curve."""
    travelled = np.cumsum(np.hypot(np.diff(x, prepend=x[0]), np.diff(y, prepend=y[0])))
    kept = np.unique(np.searchsorted(travelled, np.linspace(0, travelled[-1], MOST_POINTS)).clip(max=len(x) - 1))
    return list(zip(x[kept], y[kept], strict=True))


def legend_of(names: Sequence[str], least: int = 2) -> list[tuple[str, str]]:
    return list(zip(PALETTE, names, strict=False)) if len(names) >= least else []


def convergence(history: list[dict[str, float]], tol: float) -> list[Figure]:
    known = [(e["pass"], math.log10(max(e["gap"], 1e-18))) for e in history if math.isfinite(e["gap"])]
    if len(known) < 2:
        return []
    points = [*known[: -1 : -(-len(known) // MOST_POINTS)], known[-1]]
    x = _covering("pass", [passes for passes, _ in points], whole=True)
    y = _powers("distance to the minimum", [math.log10(tol), *(gap for _, gap in points)])
    svg = _draw(x, y, [points], [[(x.ticks[0], math.log10(tol)), (x.ticks[-1], math.log10(tol))]], dots=True)
    return [Figure("Convergence", "Relative distance of the objective from its minimum. Dashed: the tolerance.", svg)]


def rankings_and_calibration(rankings: dict[str, Ranking], calibration: list[dict[str, float]]) -> list[Figure]:
    shown = dict([(name, ranking) for name, ranking in rankings.items() if ranking.defined][: len(PALETTE)])
    diagonal, legend = [[(0.0, 0.0), (1.0, 1.0)]], legend_of(list(shown))
    roc = [_thinned(np.append(0, r.fallout), np.append(0, r.recall)) for r in shown.values()]
    precision = [_thinned(r.recall, r.precision) for r in shown.values()]
    chance = [[(0.0, r.precision[-1]), (1.0, r.precision[-1])] for r in shown.values()]
    observed = [(each["predicted"], each["observed"]) for each in calibration]
    figures = [
        Figure(
            "Calibration",
            "How often the outcome happened, against the probability given to it.",
            _draw(_share("predicted"), _share("observed"), [observed], diagonal, dots=True),
        )
    ]
    if shown:
        figures[:0] = [
            Figure(
                "ROC", "Dashed: chance.", _draw(_share("false positive rate"), _share("recall"), roc, diagonal), legend
            ),
            Figure(
                "Precision and recall",
                "Dashed: chance.",
                _draw(_share("recall"), _share("precision"), precision, chance),
                legend,
            ),
        ]
    return figures


def tuning(curve: pa.Table, path: pa.Table) -> list[Figure]:
    rows = [row | {"x": math.log10(row["reg_param"])} for row in curve.to_pylist() if row["reg_param"] > 0]
    chosen = next(row for row in curve.to_pylist() if row["chosen"])
    if not rows:
        return []
    x, ratios = _powers("λ", [row["x"] for row in rows]), list(dict.fromkeys(row["l1_ratio"] for row in rows))
    own = [row for row in rows if row["l1_ratio"] == chosen["l1_ratio"]]
    band = [[(row["x"], row["log_loss"] + side * row["std_error"]) for row in own] for side in (-1, 1)]

    def marked(y: Axis) -> list[Points]:
        return [[(row["x"], y.ticks[0]), (row["x"], y.ticks[-1])] for row in rows if row["chosen"]]

    y = _covering("held-out log-loss", [*(row["log_loss"] for row in rows), *(p[1] for side in band for p in side)])
    lines = [[(row["x"], row["log_loss"]) for row in rows if row["l1_ratio"] == ratio] for ratio in ratios]
    svg, legend = _draw(x, y, lines, [*band, *marked(y)], dots=True), legend_of([f"L1 ratio {r:g}" for r in ratios])
    figures = [Figure("Cross-validation", "Dashed: one standard error, and the chosen λ.", svg, legend)]
    traces: dict[str, list[tuple[float, float]]] = {}
    several = len(path["class"].unique()) > 1
    for row in path.filter(
        (path["l1_ratio"].to_numpy() == chosen["l1_ratio"]) & (path["reg_param"].to_numpy() > 0)
    ).to_pylist():
        name = f"{row['feature']} ({row['class']})" if several else row["feature"]
        traces.setdefault(name, []).append((math.log10(row["reg_param"]), row["effect"]))
    if names := sorted(traces, key=lambda name: -abs(traces[name][-1][1]))[: len(PALETTE)]:
        y = _covering("effect", [effect for name in names for _, effect in traces[name]])
        svg = _draw(x, y, [traces[name] for name in names], marked(y))
        figures.append(Figure("Path", "The largest effects as the penalty changes.", svg, legend_of(names, 1)))
    return figures
