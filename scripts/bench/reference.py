"""The objective, recomputed from the files with code that shares nothing with lr_spark."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse, special


@dataclass(frozen=True)
class Penalty:
    reg_param: float
    l1_ratio: float = 0.0
    standardised: bool = True


def read_matrix(folder: Path) -> tuple[Any, np.ndarray]:
    table = pq.read_table(folder)
    labels = table["label"].to_numpy().astype(int)
    if "features" not in table.column_names:
        matrix = np.empty((len(table), table.num_columns - 1), order="F")
        for index, column in enumerate(table.drop_columns("label").columns):
            np.concatenate([chunk.to_numpy() for chunk in column.chunks], out=matrix[:, index])
        return matrix, labels
    pieces = []
    for vectors in table["features"].chunks:
        indices, offsets = vectors.field("indices"), vectors.field("indices").offsets.to_numpy()
        parts = (vectors.field("values").flatten().to_numpy(), indices.flatten().to_numpy(), offsets - offsets[0])
        pieces.append(sparse.csr_matrix(parts, (len(vectors), vectors.field("size")[0].as_py())))
    return sparse.vstack(pieces, format="csr"), labels


def deviations(matrix: Any) -> np.ndarray:
    if not sparse.issparse(matrix):
        return np.array([column.std(ddof=1) for column in matrix.T])
    rows, mean = matrix.shape[0], np.asarray(matrix.mean(axis=0)).ravel()
    return np.sqrt((np.asarray(matrix.power(2).sum(axis=0)).ravel() - rows * mean**2) / (rows - 1))


def value(margins: np.ndarray, labels: np.ndarray, scaled: np.ndarray, penalty: Penalty) -> float:
    if margins.shape[1] == 1:
        margins = np.column_stack([np.zeros(len(margins)), margins])
    loss = np.mean(special.logsumexp(margins, axis=1) - margins[np.arange(len(labels)), labels])
    share = penalty.l1_ratio
    return float(loss + penalty.reg_param * (share * np.abs(scaled).sum() + (1 - share) / 2 * np.square(scaled).sum()))


def objective(folder: Path, penalty: Penalty, *models: np.ndarray) -> list[float]:
    """Each model has one row a class, or one in all, with the intercept last."""
    matrix, labels = read_matrix(folder)
    scale = deviations(matrix) if penalty.standardised else 1
    return [value(matrix @ m[:, :-1].T + m[:, -1], labels, m[:, :-1] * scale, penalty) for m in models]


def stored_matrix(model: Path, width: int, first_index: int = 0) -> np.ndarray:
    rows = pq.read_table(model / "coefficients.parquet").to_pandas()
    places = rows["feature"].str.extract(r"(\d+)\]?$")[0].astype(float).sub(first_index).fillna(width).astype(int)
    classes = rows["class"].astype(int).rank(method="dense").astype(int) - 1
    matrix = np.zeros((classes.max() + 1, width + 1))
    matrix[classes, places] = rows["coefficient"]
    return matrix


def click_objective(folder: Path, penalty: Penalty, named: dict[str, float]) -> float:
    """From coefficients by feature name: means imputed and flagged, numbers standardised, levels as they are."""
    table = pq.read_table(folder)
    margins, scaled = np.full(len(table), named["(intercept)"]), []
    for name in table.column_names[1:]:
        if pa.types.is_string(table[name].type):
            coded = table[name].combine_chunks().dictionary_encode()
            own = np.array([named[f"{name}={level}"] for level in coded.dictionary.to_pylist()])
            margins += own[coded.indices.to_numpy()]
        else:
            values = table[name].to_numpy()
            gaps, flag = np.isnan(values), named.get(f"{name}=(missing)", 0.0)
            filled = np.where(gaps, np.nanmean(values), values)
            margins += named[name] * filled + flag * gaps
            own = np.array([named[name] * filled.std(ddof=1), flag])
        scaled.append(own)
    return value(margins[:, None], table["label"].to_numpy().astype(int), np.concatenate(scaled), penalty)
