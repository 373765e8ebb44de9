"""Seeded tables whose cells are spelled and typed in the ways that exports find hard."""

import unicodedata
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import numpy as np
import pyarrow as pa

import lr_spark

ROWS = 120
WORDS = ["İstanbul", "istanbul x", "ΟΔΟΣ", "οδος", "Straße", "STRASSE", "Việt", "한국", "ガス", "fine", "ǅ", "Привет"]
WORDS += ["it's", "back\\", "${env:HOME}", "a b", "x\ny", "7", "-0", "007", "1.50", "𐐀a", "NA", "น้ำปู่", "%s {0}"]
PADDING = ["", "", "", " ", "\t", "\r", "\r\n", "\u00a0", "\u3000", "\x1f", "\u2028"]
MISSING = [None, "", " ", "NaN", "-999"]
# Around the changes of clocks in America/New_York.
MOMENTS = [datetime(2021, 11, 7, 5, 30), datetime(2021, 11, 7, 6, 30), datetime(2021, 3, 14, 2, 30, 1, 250000)]
MOMENTS += [datetime(1969, 12, 31, 23, 59, 59, 999000), datetime(2000, 2, 29)]
DATE_FORMATS = ["%d/%m/%Y", "%Y-%d-%m", "%m/%d/%y %I:%M %p", "%a, %e %B %Y %T %z", "%d%b%Y", "%Y%m%d", "%b '%y"]

OWN_LAYOUTS = ["%d/%m/%Y", "%-m/%-d/%y %-I:%M %p", "%d.%m.%y %H:%M:%S,%f", "%Y/%m/%d %H:%M EST", "%d-%b-%y", "%b-%Y"]
OWN_LAYOUTS += ["%Y-%m", "%d%b%Y:%T", "%A, %B %-d, %Y", "%a %b %d %T %z %Y", "%Y%m%dT%H%M%S%z", "%m/%Y", "%Y年%m月%d日"]
UNITS = [["$", "US$", "US $", "USD", "＄"], ["€", "EUR"], ["CHF"], ["%"], ["R$"], ["kr.", "kr"]]


def full_width(text):
    return "".join(chr(ord(c) + 0xFEE0) if c.isascii() and c.isalnum() else c for c in text)


RESPELLINGS = [str, str, str.upper, str.lower, str.swapcase, full_width, lambda text: text.replace("fi", "ﬁ")]
RESPELLINGS += [lambda text: text.replace(" ", "\u00a0"), lambda text: text + ".00" if text.isdigit() else text]
RESPELLINGS += [lambda text: text.replace("ガス", "ｶﾞｽ")]
TAKEN_APART = [lambda text: unicodedata.normalize("NFD", text), lambda text: text.replace("ệ", "ê\u0323")]


class Cells:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def typed(self, choices, data_type=None):
        return pa.array([self.pick([*choices, None]) for _ in range(ROWS)], data_type)

    def text(self, make, missing=MISSING):
        cells = [self.pick(PADDING) + make() + self.pick(PADDING) for _ in range(ROWS)]
        return pa.array([self.pick(missing) if self.rng.random() < 0.15 else cell for cell in cells])

    def words(self, respellings, words=WORDS):
        return self.text(lambda: self.pick(respellings)(self.pick(words)))

    def number(self, decimal):
        text = format(self.rng.normal() * 3000, self.pick([".2f", ",.2f", "+.1f", ".4e", ",.1f", "_.1f"]))
        text = text.replace("_", self.pick(" '’\u202f")).replace("-", self.pick("-−"), text.startswith("-"))
        return text.translate(str.maketrans(".,", ",.")) if decimal == "," else text

    def amount(self, decimal, units):
        size = format(abs(self.rng.normal()) * 3000, self.pick([".2f", ",.2f"]))
        size = self.pick([size, size, size, "999.00", "12.-"])
        size = size.translate(str.maketrans(".,", ",.")) if decimal == "," else size
        forms = ["{1}{0}", "{0} {1}", "{0}"] + ["-{1}{0}", "{1} -{0}", "({1}{0})", "{0}-"] * (size[-1] != "-")
        return self.pick(forms).format(size, self.pick(units))

    def moment(self):
        zone = timezone(timedelta(minutes=self.pick([0, 60, -210, 345, -720])))
        return (self.pick(MOMENTS[:3]) + timedelta(hours=self.pick(range(-40, 40)))).replace(tzinfo=zone)

    def iso(self):
        clock = self.pick(["T%H:%M", " %H:%M:%S", "t%H:%M:%S.%f", " %H:%M:%S.%f123"])
        zone = self.pick(["", "Z", "z", " UTC", "%z", " %z", "+05:30", "-08"])
        return self.moment().strftime("%Y-%m-%d" + self.pick(["", clock + zone, clock + zone]))

    def dated(self, date_format):
        moment = self.moment() + timedelta(days=self.pick(range(-15000, 15000)))
        return self.pick([str, str.upper])(moment.strftime(date_format))


def typed_levels(cells):
    return {
        "code": cells.typed([12345678.0, 1e22, 2.0**62, 0.0, -0.0, 1.5, 1e-5, 1234567.25, -999.0, np.nan, np.inf]),
        "single": cells.typed([0.1, 3.0, 12345678848.0, -999.0], pa.float32()),
        "long": cells.typed([2**62, 2**62 + 1, -999, 0]),
        "money": cells.typed(decimals("1.50 2 -999 0.25 0"), pa.decimal128(9, 2)),
        "share": cells.typed(decimals("0 0.5 -0.5 1e-9"), pa.decimal128(10, 10)),
        "huge": cells.typed([Decimal(10**30), Decimal(10**30 + 1)], pa.decimal128(38, 0)),
        "flag": cells.typed([True, False]),
        "day": cells.typed([date(2020, 1, 1), date(1950, 6, 30)]),
        "wall": cells.typed(MOMENTS, pa.timestamp(cells.pick(["ms", "us"]))),
        "instant": cells.typed(
            [m.replace(tzinfo=UTC) for m in MOMENTS], pa.timestamp("us", cells.pick(["UTC", "CET"]))
        ),
    }


def decimals(text):
    return [Decimal(each) for each in text.split()]


def with_random_coefficients(model, rng):
    """So that every bin and cell shows, whatever the fit found. Slopes stay, and some coefficients are 0."""
    fitted = model.fit.model
    drawn = rng.normal(0, 0.3, fitted.coefficients.shape) * (rng.random(fitted.coefficients.shape[1]) < 0.8)
    kept = [*fitted.encoding.features(lambda term: term.dense_places), -1]
    drawn[:, kept] = fitted.coefficients[:, kept]
    return lr_spark.Model(replace(model.fit, model=replace(fitted, coefficients=drawn)))


def hard_terms(cells, levels):
    """Curves of every way to write a number or a date, and crosses of every kind of column."""
    curves = ["amount", "price", "own", "iso", "dated", "cell_", "single value", "money value", "instant value"]
    others = ["truth", "answer", "zip", "store_id", "share value", "day value", "wall value", *levels]
    crosses = [cells.rng.choice(curves + others, size, replace=False) for size in (2, 2, 2, 2, 3)]
    return {"curve": curves, "cross": ["zip:answer:truth", "iso:money value:coded", *map(":".join, crosses)]}


def hard_case(seed, hashed=False, terms=False):
    """A table, and a model trained on it."""
    cells = Cells(seed)
    decimal, date_format = ".,"[seed % 2], DATE_FORMATS[seed % len(DATE_FORMATS)]
    gaps = [*MISSING, "n/a", "NULL", "?"]
    scalars = {
        "amount": cells.text(lambda: cells.number(decimal), gaps),
        "price": cells.text(lambda: cells.amount(decimal, UNITS[seed % len(UNITS)]), [*gaps, "#N/A"]),
        "truth": cells.text(lambda: cells.pick(["true", "FALSE", "True", "1"]), gaps),
        "answer": cells.text(lambda: cells.pick(["Yes", "no", "TRUE", "0", "y", "N", "maybe"])),
        "zip": cells.text(lambda: cells.pick(["02134", "94110", "007", "07", "10001.0"]), [*gaps, "-999.0"]),
        "store_id": cells.typed([3.0, 12345678.0, -999.0]),
        "own": cells.text(lambda: cells.dated(OWN_LAYOUTS[seed % len(OWN_LAYOUTS)]), gaps),
        "iso": cells.text(cells.iso, gaps),
        "dated": cells.text(lambda: cells.dated(date_format), gaps),
        "v": pa.array(list(cells.rng.normal(size=(ROWS, 3)).astype(np.float32))),
        "bits": pa.array(list(cells.rng.random((ROWS, 2)) < 0.5)),
        "cell_": cells.typed([1.7e9, 1.7e9 + 128, 1.7e9 + 256, -999, np.nan], pa.float32()),
        **{f"{name} value": column for name, column in typed_levels(cells).items() if name not in ("code", "huge")},
        "o": pa.array([f"{value:.2f}".replace(".", decimal) for value in cells.rng.normal(size=ROWS)]),
    }
    levels = typed_levels(cells) | {"text_": cells.words(RESPELLINGS + TAKEN_APART)}
    levels["coded"] = cells.words(RESPELLINGS).dictionary_encode()
    options = {"categorical": list(levels), "min_count": cells.pick([1, 4])}
    if hashed:
        levels = {name: levels[name] for name in ("long", "money", "huge", "flag", "day", "coded")}
        levels["code"] = cells.typed([12345678.0, 2.0**62, 0.0, -0.0, 1.5, -999.0, np.nan, np.inf])
        levels["single"] = cells.typed([0.1, 3.0, 12345678848.0], pa.float32())
        levels["text_"] = cells.words(TAKEN_APART[:1], [word for word in WORDS if word != "한국"])
        options = {"hash": list(levels), "hash_bits": cells.pick([3, 18])}
    classes = 3 if seed % 3 == 2 else 2
    options |= {"offset": "o"} if classes == 2 else {"multiclass": cells.pick(["ovr", "multinomial"])}
    options |= {
        "decimal": decimal,
        "date_format": f"dated={date_format}",
        "null_value": ["-999"],
        "case_sensitive": seed % 4 == 3,
    }
    table = pa.table({**scalars, **levels, "label": cells.rng.integers(classes, size=ROWS)})
    features = [name for name in table.column_names if name not in ("label", "o")]
    if terms:
        model = lr_spark.train(table, features=features, reg_param=1, **options, **hard_terms(cells, levels))
        return table, with_random_coefficients(model, cells.rng)
    return table, lr_spark.train(table, features=features, reg_param=0.02, l1_ratio=cells.pick([0, 0.3]), **options)


def with_columns_shuffled(table, seed):
    """The table, and then rows with combinations that training never saw."""
    rng = np.random.default_rng(seed)
    shuffled = {name: table[name].take(rng.permutation(len(table))) for name in table.column_names}
    return pa.concat_tables([table, pa.table(shuffled)])


def bent_case(seed):
    """A model of --terms auto, and rows that lie on its edges, beside them, beyond them and in unseen levels."""
    rng, rows = np.random.default_rng(seed), 1500
    x, up, hours = rng.normal(size=rows).round(1), rng.exponential(size=rows), rng.integers(400, size=rows)
    shop, late = rng.zipf(1.5, rows) % 40, rng.random(rows) < 0.5
    margins = np.sin(2 * x) + 2 * x * (shop % 2 - 0.5) + np.log(up) + 3 * (late - 0.5) * (hours > 200)
    columns = {
        "x": np.where(rng.random(rows) < 0.1, np.nan, x),
        "up": up,
        "time": np.datetime64("2024-01-01", "us") + hours * np.timedelta64(144, "m"),  # tenths of a day
        "shop": [f"s{each}" for each in shop],
        "late": np.where(late, "Yes", "No"),
    }
    labels = np.digitize(margins + rng.logistic(size=rows), [-1, 1] if seed % 2 else [0])
    model = lr_spark.train(pa.table(columns | {"label": labels}), terms="auto", increasing="up", cross="late:shop")
    edges = model.fit.model.encoding.by_name["up"].edges
    columns["up"] = np.resize([*edges, *np.nextafter(edges, np.inf), -5, 20, np.nan], rows)
    columns["shop"][:40], columns["late"] = ["new", ""] * 20, np.where(late, "true", "no")
    return pa.table(columns)[:300], with_random_coefficients(model, rng)


def bag_case(seed, hashed=False):
    """Tags and maps, pooled and crossed, of which some are fields of a struct."""
    cells = Cells(seed)

    def lists(item):
        return [[item() for _ in range(cells.pick(range(5)))] for _ in range(ROWS - 9)] + [None] * 9

    def word():
        words = [word for word in WORDS if word != "한국"]
        return cells.pick(PADDING) + cells.pick(RESPELLINGS[:4])(cells.pick([*words, "", "-999"]))

    tags = pa.array(lists(lambda: cells.pick([word(), word(), None])))
    entries = lists(lambda: (word(), cells.pick([0.5, -1.25, 2.0, np.nan, None, -999.0])))
    spent = pa.array([each and list(dict(each).items()) for each in entries], pa.map_(pa.string(), pa.float64()))
    inner = pa.StructArray.from_arrays([cells.typed([1.0, 2.5, 4.0]), tags], ["x.y", "tags"])
    gone = pa.array(cells.rng.random(ROWS) < 0.1)
    geo = pa.StructArray.from_arrays([inner, cells.typed(["a", "b", "c"])], ["in", "plan"], mask=gone)
    others = pa.array(lists(lambda: cells.pick("pqr"))[::-1])
    labels = cells.rng.integers(2 + seed % 2, size=ROWS)
    table = pa.table({"geo": geo, "spent": spent, "others": others, "label": labels})
    crosses = ["geo.plan:geo.in.x.y", "geo.plan:geo.in.tags", "geo.in.x.y:others:geo.plan"]
    hashes = ["geo.in.tags", "spent"] * hashed + (crosses[::2] if seed % 2 else [])
    options = {"cross": crosses, "hash": hashes, "hash_bits": 4, "min_count": cells.pick([2, 6])}
    model = lr_spark.train(table, null_value=["-999"], reg_param=1, **options)
    return with_columns_shuffled(table, seed), with_random_coefficients(model, cells.rng)


def probabilities(model, table):
    return np.array(model.predict(table)["probability"].to_pylist())
