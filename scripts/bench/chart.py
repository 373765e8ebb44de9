"""Draw the README's chart from the table in docs/performance.md: `.venv/bin/python scripts/bench/chart.py`."""

import re
from pathlib import Path

import leather

DOCS = Path(__file__).parents[2] / "docs"
SHOWN = {
    "dense-l1": "Dense, L1",
    "dense-l2": "Dense, L2",
    "sparse-l2": "Sparse, L2",
    "click-parquet": "Click log",
    "classes": "10 classes",
    "wide": "2,000 columns",
    "ml-dense": "Cached DataFrame",
    "dense-hdfs": "Dense, from HDFS",
    "words": "Words",
    "sparse-scaled-l2": "Sparse, scaled",
}


def main() -> None:
    table = (DOCS / "performance.md").read_text().partition("## Against MLlib")[2].partition("\n## ")[0]
    ratios = dict(re.findall(r"^\| `([\w-]+)` \|[^|]+\| \*\*([\d.]+)\*\*", table, re.MULTILINE))
    bars = sorted(((float(ratios[row]), f"{name}: {ratios[row]}×") for row, name in SHOWN.items()), reverse=True)
    chart = leather.Chart("Times faster than MLlib, to the same objective")
    chart.add_bars(bars, fill_color="#2563eb")
    chart.to_svg(str(DOCS / "speed.svg"), 720, 340)


if __name__ == "__main__":
    main()
