"""SQL on DuckDB, and ONNX, give the probabilities of `predict` or refuse."""

from datetime import date
from itertools import islice, product

import duckdb
import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from hard_tables import (
    RESPELLINGS,
    ROWS,
    TAKEN_APART,
    Cells,
    bag_case,
    bent_case,
    hard_case,
    probabilities,
    with_columns_shuffled,
)
from scipy import sparse
from support import people, table_of

import lr_spark
from lr_spark.errors import InputError
from lr_spark.exports.export import exported
from lr_spark.exports.sql import COLUMNS_A_BAG, MOST_COLUMNS, MOST_TERMS
from lr_spark.features.vectors import LONG_VECTOR
from lr_spark.terms.listing import MAX_VARIANTS

onnxruntime.disable_telemetry_events()


def on_duckdb(model, rows, zone="America/New_York"):
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
    connection.execute(f"SET TimeZone = '{zone}'")
    connection.register("cells", rows)
    expression = exported(model.fit.model, "sql", "duckdb").decode()
    return [row[0] for row in connection.execute(f"SELECT {expression} FROM cells").fetchall()]


def on_onnx(model, feeds):
    return onnxruntime.InferenceSession(exported(model.fit.model, "onnx", "")).run(None, feeds)[0]


@pytest.mark.parametrize("seed", range(14))
def test_sql_gives_the_probabilities_of_predict_however_cells_are_spelled_and_typed(seed):
    table, model = hard_case(seed)
    np.testing.assert_allclose(on_duckdb(model, table), probabilities(model, table), atol=1e-7, rtol=0)


@pytest.mark.parametrize("seed", range(6))
def test_sql_gives_the_probabilities_of_predict_for_curves_and_crosses(seed):
    table, model = hard_case(seed, terms=True)
    table = with_columns_shuffled(table, seed)
    np.testing.assert_allclose(on_duckdb(model, table), probabilities(model, table), atol=1e-7, rtol=0)


@pytest.mark.parametrize("seed", range(2))
def test_both_exports_put_a_value_on_an_edge_in_the_bin_that_predict_does(seed):
    table, model = bent_case(seed)
    assert len(model.fit.model.encoding.crosses) > 1
    feeds = {name: table[name].to_numpy() for name in table.column_names}
    feeds["time"] = feeds["time"].astype(np.int64) / 86400e6
    as_text = table.set_column(2, "time", table["time"].cast(pa.string()))
    for found in on_duckdb(model, table), on_duckdb(model, as_text), on_onnx(model, feeds):
        np.testing.assert_allclose(found, probabilities(model, table), atol=1e-9, rtol=0)


@pytest.mark.parametrize("seed", range(4))
def test_sql_gives_the_probabilities_of_predict_for_tags_maps_and_fields(seed):
    table, model = bag_case(seed)
    np.testing.assert_allclose(on_duckdb(model, table), probabilities(model, table), atol=1e-9, rtol=0)


def test_onnx_takes_fields_as_inputs_and_lists_a_hashed_cross():
    cells = Cells(0)
    flat = pa.table({"x": cells.typed([1.0, 2.5, 4.0]), "plan": cells.typed(["a", "b", "c"])})
    table = pa.table({"geo": flat.to_struct_array(), "label": cells.rng.integers(2, size=ROWS)})
    model = lr_spark.train(table, cross="geo.x:geo.plan", hash="geo.x:geo.plan", hash_bits=3)
    feeds = {"geo.x": flat["x"].to_numpy(), "geo.plan": flat["plan"].fill_null("").to_numpy()}
    np.testing.assert_allclose(on_onnx(model, feeds), probabilities(model, table), atol=1e-12)


@pytest.mark.parametrize(
    ("cells", "options", "targets"),
    [
        (["red wine", "white"], {"text": "x"}, ["sql", "onnx"]),
        ([["red"], ["white"]], {}, ["onnx"]),
        (pa.array([[("red", 1)], [("white", 2)]], pa.map_(pa.string(), pa.int8())), {}, ["onnx"]),
    ],
)
def test_a_term_that_the_target_cannot_express_is_refused_by_name(cells, options, targets):
    table = pa.table({"x": pa.array(cells).take([0, 0, 0, 1, 1, 1]), "label": [0, 0, 1, 0, 1, 1]})
    model = lr_spark.train(table, **options)
    for target in targets:
        with pytest.raises(InputError, match=f"{target.upper()} cannot express the term 'x'"):
            exported(model.fit.model, target, "spark")


def test_a_cross_with_a_vector_is_refused_by_name():
    model = lr_spark.train(
        pa.table({"v": [[1.0], [2.0]] * 3, "x": list("aaabbb"), "label": [0, 0, 1, 0, 1, 1]}), cross="v:x"
    )
    for target in "sql", "onnx":
        with pytest.raises(InputError, match="the term 'v:x': it crosses a map or a vector"):
            exported(model.fit.model, target, "spark")


def test_crosses_past_the_limits_are_refused():
    rng = np.random.default_rng(0)
    table = pa.table({name: rng.integers(120, size=MOST_TERMS + 1000) for name in "abc"})
    table, options = table.append_column("label", [np.arange(len(table)) % 2]), {"categorical": list("abc"), "c": 0.01}
    with pytest.raises(InputError, match="SQL takes .* terms"):
        exported(lr_spark.train(table, cross="a:b:c", **options).fit.model, "sql", "spark")
    with pytest.raises(InputError, match="the term 'a:b:c': it is hashed, and has over"):
        exported(lr_spark.train(table, cross="a:b:c", hash="a:b:c", hash_bits=4, **options).fit.model, "onnx", "")


def test_other_words_for_a_level_match_as_in_predict():
    columns = {"student": ["Yes", "No"], "zip": ["02134", "94110"], "bit": [1, 0]}
    model = lr_spark.train({name: cells * 3 for name, cells in columns.items()} | {"label": [1, 0, 1, 0, 0, 1]})
    table = pa.table({"student": [True, False], "zip": [2134, 94110], "bit": ["y", "No"]})
    expected = probabilities(model, pa.table(columns))
    feeds = {"student": np.array(["true", "0"], object), "zip": np.array(["2134", "94110"], object)}
    for found in (
        probabilities(model, table),
        on_duckdb(model, table),
        on_onnx(model, feeds | {"bit": np.array([1.0, 0])}),
    ):
        np.testing.assert_allclose(found, expected)


def test_typed_dates_keep_their_day_whatever_the_null_values_and_the_format():
    days = [date(1970, 1, 1), date(2020, 2, 3), date(2021, 12, 1), None]
    table = pa.table({"day": days * 10, "label": list("abbbb" * 7 + "aaaaa")})
    model = lr_spark.train(table, null_value=["1970-01-01", "0"], date_format="%Y-%d-%m")
    np.testing.assert_allclose(on_duckdb(model, table), probabilities(model, table), atol=1e-9)
    feeds = {"day": table["day"].cast(pa.int32()).to_numpy().astype(float)}
    np.testing.assert_allclose(on_onnx(model, feeds), probabilities(model, table), atol=1e-9)


def test_a_model_with_no_coefficient_left_is_a_constant():
    table = pa.table(people())
    model = lr_spark.train(table, reg_param=10, l1_ratio=1)
    np.testing.assert_allclose(on_duckdb(model, table), probabilities(model, table))


@pytest.mark.parametrize(("name", "cell"), [("age", "forty"), ("age", "1,5"), ("joined", "soon")])
def test_a_cell_that_predict_refuses_fails_the_query(name, cell):
    model, table = lr_spark.train(people()), pa.table(people(3).assign(**{name: cell}))
    with pytest.raises(duckdb.Error, match=f"cannot be read as a .*: {cell}"):
        on_duckdb(model, table)


@pytest.mark.parametrize(
    ("cells", "options", "says"),
    [
        (["\u01f0", "J\u030c"], {}, "levels .* of 'x' apart"),
        (pa.array([1, 2], pa.timestamp("ns")), {"categorical": "x"}, "'x' has levels .* differ too little"),
        (["2020 001", "2020 200"], {"date_format": "%Y %j", "features": "x"}, "%j"),
    ],
)
def test_sql_refuses_by_name_what_it_cannot_match(cells, options, says):
    table = pa.table({"x": pa.array(cells).take([0, 0, 0, 1, 1, 1]), "label": [0, 0, 1, 0, 1, 1]})
    model = lr_spark.train(table, **options)
    with pytest.raises(InputError, match=says):
        exported(model.fit.model, "sql", "spark")


def test_sql_refuses_a_model_past_its_limits():
    rng, labels = np.random.default_rng(0), {"label": [0, 1, 0, 1]}
    columns = {f"x{j}": rng.normal(size=4) for j in range(MOST_COLUMNS + 1)}
    tags = {f"x{j}": [["a"], ["b"]] * 2 for j in range(MOST_COLUMNS // COLUMNS_A_BAG + 1)}
    vector = {"v": list(rng.normal(size=(4, MOST_TERMS)))}
    for cells, says in (columns, "columns"), (tags, "columns"), (vector, "terms"):
        model = lr_spark.train(pa.table(cells | labels), reg_param=10)
        with pytest.raises(InputError, match=f"SQL takes .* {says}"):
            exported(model.fit.model, "sql", "spark")


def test_a_long_vector_that_is_mostly_unused_keeps_its_indices():
    X = np.zeros((4, LONG_VECTOR + 1))
    X[:, [5, 900, LONG_VECTOR]] = np.random.default_rng(0).normal(size=(4, 3))
    table = table_of(sparse.csr_array(X), [0, 1, 1, 0])
    model = lr_spark.train(table, reg_param=0.1)
    assert model.fit.model.encoding.width == 3
    np.testing.assert_allclose(on_duckdb(model, pa.table({"v": list(X)})), probabilities(model, table))
    np.testing.assert_allclose(on_onnx(model, {"v": X}), probabilities(model, table))


@pytest.mark.parametrize("seed", range(4))
def test_onnx_gives_the_probabilities_of_predict_for_every_spelling_that_training_saw(tmp_path, seed):
    cells = Cells(seed)
    words = cells.words(RESPELLINGS + TAKEN_APART)
    table = pa.table({"word": words, "code": cells.typed([12345678.0, 2.5, -999.0]), "o": cells.rng.normal(size=ROWS)})
    table = table.append_column("label", [cells.rng.integers(2, size=ROWS)])
    options = {"categorical": "code", "features": ["word", "code", "o"], "offset": "o", "null_value": ["-999"]}
    lr_spark.train(table, case_sensitive=seed == 3, min_count=1 + seed, **options).save(tmp_path)
    model = lr_spark.load(tmp_path)
    feeds = {
        "word": np.array([(word or "").strip() for word in words.to_pylist()], object),
        "code": np.array(["" if code in (None, -999) else str(code) for code in table["code"].to_pylist()], object),
        "o": table["o"].to_numpy(),
    }
    np.testing.assert_allclose(on_onnx(model, feeds), probabilities(model, table), atol=1e-12)


def test_onnx_refuses_more_variants_than_a_model_keeps(tmp_path):
    cases = product(*(letter + letter.upper() for letter in "abcdefghijklmno"))
    words = ["".join(each) for each in islice(cases, MAX_VARIANTS + 2)]
    lr_spark.train(pa.table({"word": words, "label": np.arange(len(words)) % 2}), categorical="word").save(tmp_path)
    with pytest.raises(InputError, match="'word' are written in over"):
        on_onnx(lr_spark.load(tmp_path), {})
