"""Conditions that run on Arrow batches choose the rows that Spark chooses."""

import datetime
import decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import rows_where

ROWS = 60
RNG = np.random.default_rng(0)


def drawn(values, data_type=None):
    return pa.array([[*values, None][index] for index in RNG.integers(len(values) + 1, size=ROWS)], data_type)


TABLE = pa.table(
    {
        "n": np.arange(ROWS),
        "i": drawn([-7, 0, 2, 3, 100], pa.int8()),
        "big": drawn([2**53, 2**53 + 1, -(2**62), 3]),
        "x": drawn([-1.5, 0.0, 1.1, 3.0, float("nan"), float("inf")]),
        "f": drawn([1.1, 2.0, -0.5], pa.float32()),
        "money": drawn(list(map(decimal.Decimal, ["1.10", "-0.07", "3.00"])), pa.decimal128(9, 2)),
        "s": drawn(["", "a", "Ab_", " b ", "é%", "a\nb", "10"]),
        "b": drawn([True, False]),
        "d": drawn([datetime.date(2023, 12, 31), datetime.date(2024, 2, 29), datetime.date(1969, 7, 20)]),
        "t": drawn([datetime.datetime(2024, 2, 29), datetime.datetime(1969, 7, 20, 20, 17)], pa.timestamp("us", "UTC")),
        "geo": drawn([{"km": 1.5}, {"km": None}, {"km": 4.0}]),
    }
)
NUMBERS = [
    *("i", "big", "x", "f", "money", "geo.km", "3", "1.1", "-0.07", "2e0", "9007199254740993", "null"),
    *(
        "i + 2",
        "-i",
        "x * f",
        "i / 2",
        "i % 3",
        "money % 2",
        "f % 0.75",
        "money - i",
        "abs(x)",
        "floor(f)",
        "ceil(money)",
    ),
    *("cast(f as int)", "coalesce(i, 3)", "length(s)", "year(d) - 2021", "dayofweek(d)", "hour(t)", "datediff(t, d)"),
]
TEXTS = ["s", "'a'", "'10'", "lower(s)", "upper(s)", "trim(s)", "substr(s, 2, 1)", "cast(i as string)", "nvl(s, 'a')"]
DATES = [
    "d",
    "t",
    "date'2024-02-29'",
    "to_date(t)",
    "date_add(d, 60)",
    "t - interval 2 hours",
    "timestamp'2024-1-1 0:00'",
]
TESTS = [
    *("b", "b is not true", "b = false", "s is null", "isnan(x)", "x is not null", "isnotnull(geo)"),
    *("s like 'a%'", r"s like '%\\_'", "s not like '_'", "s ilike 'A%b'", "s rlike '^[a-z]+'", "startswith(s, 'A')"),
    *("i in (2, 3)", "i not in (2, null)", "x in (1.1, 3)", "s in ('a', '')", "big in (9007199254740993, 3)"),
    *("i between 0 and 3", "d >= '2024-01'", "d = '2024-02-29 10:00'", "t < '2024-02-29T01:00:00+02:00'", "i = '2'"),
    *("'a' in (s, lower(s))", "i in (big, 3)", "s in (trim(s), 'a')", "b = 'true'", "x in (0, 3)", "f in (2, 7)"),
    *("d in ('2024-02-29', '1969-07-20')", "money between -1 and 1.1"),
]
OPERATORS = st.sampled_from(["=", "<>", "<", "<=", ">", ">=", "<=>"])
COMPARISONS = [
    st.builds("{} {} {}".format, st.sampled_from(terms), OPERATORS, st.sampled_from(terms))
    for terms in (NUMBERS, TEXTS, DATES)
]
CONDITIONS = st.recursive(
    st.one_of(*COMPARISONS, st.sampled_from(TESTS)),
    lambda inner: (
        st.builds("not ({})".format, inner)
        | st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=3,
)


@pytest.fixture(scope="module")
def data(spark, tmp_path_factory):
    path = tmp_path_factory.mktemp("where") / "data.parquet"
    pa.parquet.write_table(TABLE, path, row_group_size=3)
    own = spark.newSession()
    own.conf.set("spark.sql.session.timeZone", "UTC")
    return path, own.read.parquet(str(path)).localCheckpoint()  # or Spark's reader would skip the row groups with NaN


def by_spark(frame, condition):
    return [row.n for row in frame.where(condition).select("n").collect()]


def test_each_test_agrees_with_spark(data):
    answers = data[1].selectExpr("n", *TESTS).collect()
    for number, condition in enumerate(TESTS, 1):
        assert rows_where(data[0], condition) == [row.n for row in answers if row[number]], condition


@settings(derandomize=True, max_examples=120, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(CONDITIONS)
def test_any_condition_agrees_with_spark(data, condition):
    assert rows_where(data[0], condition) == by_spark(data[1], condition)


@pytest.mark.parametrize(
    "condition",
    [
        "soundex(s) = 'A100' or i > 2",
        "exists(array(i, 3), v -> v > big)",
        "case when b then x else 0 end > 1 and n > 9",
    ],
)
def test_spark_judges_what_is_not_known_here(data, cli, condition):
    scores = cli.folder / "scores"
    cli.train(cli.file({"n": [0, 1, 2], "label": [0, 1, 0]}, "tiny.parquet"))
    log = cli("predict", "--model", cli.model, "--input", data[0], "--output", scores, "--where", condition).log
    assert "Spark judges" in log and pa.parquet.read_table(scores)["n"].to_pylist() == by_spark(data[1], condition)


def test_spark_sees_the_true_values_of_a_csv_too(spark, cli):
    rows = [
        "n,ver,zip,account,paid,label",
        *(f"{n},1.1,02134,{2**62 + n},{'' if n < 5 else n},{n % 2}" for n in range(12)),
    ]
    cli.train(data := cli.file("\n".join([*rows, "12,1.10,90210,1,,0"])), "--features", "n")
    condition = "ver = '1.10' or pmod(account, 4) = 1 and greatest(paid, 8) > 8 and lpad(zip, 2, 'x') = '02'"
    assert cli.predict(data, "--where", condition).n.tolist() == ["9", "12"]
    assert cli.predict(data, "--where", "right(ver, 2) = '10' or concat(ver, 'x') = '1.10x'").n.tolist() == ["12"]
    days = cli.file("n,day\n1,2024-03-01\n2,2024-03-31 23:00\n3,2024-04-01", "days.csv")  # the session is in Tokyo
    assert cli.predict(days, "--where", "date_format(day, 'yyyy-MM') = '2024-03'").n.tolist() == ["1", "2"]
    assert "PARSE" in cli.train(data, "--where", "n > > 1)", code=2).log
