"""Every option, defined once: flags, TOML keys, help and Python keywords all come from these classes."""

import codecs
import math
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeVar, get_args, get_origin

from lr_spark.errors import InputError

T = TypeVar("T")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def require(holds: object, message: str) -> None:
    if not holds:
        raise InputError(message)


def assignments(name: str, items: tuple[str, ...]) -> dict[str, str]:
    """Parse an option's NAME=VALUE items. Values that are numbers hold no `=`, so their names may."""
    parsed = {}
    for item in items:
        key, sign, value = item.partition("=") if name in ("reference", "reader_option") else item.rpartition("=")
        require(sign and key, f"{flag(name)} takes NAME=VALUE, not {item!r}.")
        parsed[key] = value
    return parsed


def numeric_assignments(name: str, items: tuple[str, ...]) -> dict[str, float]:
    try:
        parsed = {key: float(value) for key, value in assignments(name, items).items()}
    except ValueError:
        raise InputError(f"{flag(name)} takes NAME=NUMBER, not {', '.join(items)}.") from None
    require(not any(map(math.isnan, parsed.values())), f"{flag(name)} takes numbers, not NaN.")
    return parsed


@dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for field in fields(self):
            value, choices = getattr(self, field.name), get_args(field.type)
            if get_origin(field.type) is Literal:
                require(value in choices, f"{flag(field.name)} is {value!r}; choose from {choices}.")
            elif get_origin(field.type) is tuple:
                object.__setattr__(self, field.name, _as_tuple(value, choices[0]))

    @classmethod
    def of(cls: type[T], **values: Any) -> T:
        unknown = sorted(set(values) - {field.name for field in fields(cls)})  # type: ignore[arg-type]
        require(not unknown, f"Unknown option {', '.join(unknown)}; docs/options.md lists the options.")
        return cls(**values)


def _as_tuple(value: Any, item_type: type) -> tuple[Any, ...]:
    """Python callers may give one item, a list, or a dict for NAME=VALUE items."""
    if isinstance(value, dict):
        return tuple(f"{key}={item}" for key, item in value.items())
    if value is None:
        return ()
    return tuple(map(item_type, [value] if isinstance(value, str | int | float) else value))


@dataclass(frozen=True, kw_only=True)
class CellOptions(Options):
    decimal: Literal[".", ","] | None = None
    """Decimal mark of numbers in text. By default a comma where the numbers show it."""
    null_value: tuple[str, ...] = ()
    """Further text that means a missing value."""
    date_format: str | None = None
    """strptime pattern of dates that are not ISO, such as %d/%m/%Y."""


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    distribute: Literal["auto", "always"] = "auto"
    """With auto, data of a few tens of MB is handled in the driver's process."""
    partitions: int | None = None
    """Tasks in each pass. By default they follow from the cores and the size of the input."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.partitions is None or self.partitions >= 1, "--partitions must be 1 or more.")


@dataclass(frozen=True, kw_only=True)
class InputOptions(CellOptions, RunOptions):
    input: str | None = None
    """A file, folder or glob, on any file system that Spark is configured for."""
    table: str | None = None
    """A catalog table to read in place of --input."""
    format: str | None = None
    """parquet, csv, tsv, libsvm, json, orc or any other Spark format. By default from the extension."""
    reader_option: tuple[str, ...] = ()
    """NAME=VALUE for Spark's reader of the format."""
    where: str | None = None
    """A Spark SQL condition that rows must meet."""
    sep: str | None = None
    """CSV separator. By default the one of , ; tab | that the header line has."""
    encoding: str | None = None
    """Text encoding, UTF-8 by default."""
    no_header: bool | None = None
    """The CSV has no header line; its columns are c0, c1, ..."""
    skip_rows: int = 0
    """Lines to skip at the top of each CSV file."""
    master: str | None = None
    """Spark master. By default spark-submit's, else local[*] on loopback."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(bool(self.input) != bool(self.table), "Give the data with either --input or --table.")
        require(self.skip_rows >= 0, "--skip-rows cannot be negative.")
        if self.sep in ("\\t", "tab"):
            object.__setattr__(self, "sep", "\t")
        one_character = self.sep is None or (len(self.sep.encode()) == 1 and self.sep not in '"\r\n')
        require(one_character, f"--sep takes one ASCII character or 'tab', not {self.sep!r}.")
        assignments("reader_option", self.reader_option)
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding} is unknown; try utf-8, cp1252 or utf-16.") from None


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(CellOptions):
    label: str = "label"
    """The column to predict."""
    positive_label: str | None = None
    """The positive class. By default the later of the two in sorted order."""
    features: tuple[str, ...] = ()
    """Columns to learn from. By default all the others, without ids."""
    exclude: tuple[str, ...] = ()
    """Columns to leave out."""
    categorical: tuple[str, ...] = ()
    """Columns to treat as categories although they hold numbers."""
    hash: tuple[str, ...] = ()
    """Categorical columns whose levels are hashed into buckets."""
    hash_bits: int = 18
    """Each hashed column has 2^bits buckets."""
    min_count: int = 1
    """Levels with fewer rows are pooled as (rare)."""
    reference: tuple[str, ...] = ()
    """COLUMN=LEVEL whose coefficient is fixed at 0."""
    case_sensitive: bool = False
    """Keep apart levels that differ only in letter case."""
    weight: str | None = None
    """Column of row weights."""
    offset: str | None = None
    """Column added to each row's log-odds."""
    missing: Literal["impute", "drop", "error"] = "impute"
    """What to do with a row that has a missing value."""
    multiclass: Literal["multinomial", "ovr"] | None = None
    """Softmax (the default for three or more classes), or one model for each class against the rest."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(1 <= self.hash_bits <= 21, "--hash-bits must be from 1 to 21.")
        require(self.min_count >= 1, "--min-count must be 1 or more.")
        assignments("reference", self.reference)
        if self.positive_label is not None:
            object.__setattr__(self, "positive_label", str(self.positive_label))


@dataclass(frozen=True, kw_only=True)
class FitOptions(ColumnOptions, RunOptions):
    reg_param: tuple[float, ...] = ()
    """Penalty strength λ; repeat it with --cv to give the path."""
    c: float | None = None
    """Inverse strength as in scikit-learn, λ = 1 / (C × total weight). C = 1 unless --reg-param is given."""
    l1_ratio: tuple[float, ...] = (0.0,)
    """Share of L1 in the penalty: 0 is ridge, 1 is lasso. Repeat it with --cv to compare."""
    scale: Literal["numeric", "all", "none"] = "numeric"
    """Features whose penalty is scaled by their standard deviation."""
    no_intercept: bool = False
    """Fit without an intercept."""
    class_weight: tuple[str, ...] = ()
    """balanced, or CLASS=WEIGHT."""
    penalty_factor: tuple[str, ...] = ()
    """NAME=FACTOR for a column or feature; 0 leaves it unpenalised."""
    lower_bound: tuple[str, ...] = ()
    """NAME=BOUND on the coefficients of a column or feature."""
    upper_bound: tuple[str, ...] = ()
    """NAME=BOUND on the coefficients of a column or feature."""
    warm_start: str | None = None
    """A model to start from, matched by feature name."""
    inference: bool = False
    """Add standard errors, p-values and intervals. Implies λ = 0 unless a penalty is given."""
    robust: bool = False
    """With --inference: sandwich standard errors."""
    cv: int | None = None
    """Choose λ by cross-validation with this many folds."""
    cv_rule: Literal["best", "one-se"] = "best"
    """Take the lowest held-out log-loss, or the strongest penalty within one standard error of it."""
    path_length: int = 20
    """Values of λ that --cv tries when none are given."""
    group: str | None = None
    """Column whose rows stay together in a fold or in the holdout."""
    seed: int = 0
    """Seed of the hash behind folds and the holdout."""
    holdout: float | None = None
    """Share of the rows kept out of training, to judge the model."""
    threshold: str | None = None
    """Decision threshold: a probability, or f1, accuracy or youden to tune it on the held-out rows."""
    min_auc: float | None = None
    """Reject a model with a lower ROC AUC."""
    max_log_loss: float | None = None
    """Reject a model with a higher log-loss."""
    solver: Literal["auto", "gd", "lbfgs", "newton"] = "auto"
    """auto picks by the data's shape."""
    learning_rate: float | None = None
    """With --solver gd: take textbook steps of this size from zero."""
    max_iter: int | None = None
    """Most iterations: by default 200 for newton, 2,000 for lbfgs and 50,000 for gd."""
    tol: float = 1e-6
    """Converged means an objective within this relative distance of its minimum."""
    allow_unconverged: bool = False
    """Keep the model even if the fit did not converge."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            object.__setattr__(self, "threshold", str(self.threshold))
        self._check_ranges()
        self._check_combinations()

    def check_held_out(self, has_validation: bool) -> None:
        require(not (self.holdout and has_validation), "Give --validation or --holdout, not both.")
        held_out = self.holdout or has_validation
        require(held_out or not self.tunes_threshold, "Tuning --threshold needs --holdout or --validation.")

    @property
    def tunes_threshold(self) -> bool:
        return self.threshold in ("f1", "accuracy", "youden")

    @property
    def balanced(self) -> bool:
        return self.class_weight == ("balanced",)

    def _check_ranges(self) -> None:
        require(all(0 <= value < math.inf for value in self.reg_param), "--reg-param must be finite and 0 or more.")
        require(self.c is None or self.c > 0, "--c must be above 0.")
        require(self.l1_ratio and all(0 <= value <= 1 for value in self.l1_ratio), "--l1-ratio must be from 0 to 1.")
        require(0 < self.tol < 1, "--tol must be above 0 and below 1.")
        require(self.max_iter is None or self.max_iter >= 0, "--max-iter cannot be negative.")
        require(self.learning_rate is None or 0 < self.learning_rate < math.inf, "--learning-rate must be above 0.")
        require(self.cv is None or 2 <= self.cv <= 100, "--cv takes from 2 to 100 folds.")
        require(2 <= self.path_length <= 1000, "--path-length must be from 2 to 1,000.")
        require(self.holdout is None or 0 < self.holdout < 1, "--holdout is a share above 0 and below 1.")
        require(self.min_auc is None or 0 <= self.min_auc <= 1, "--min-auc must be from 0 to 1.")
        require(self.max_log_loss is None or self.max_log_loss > 0, "--max-log-loss must be above 0.")
        factors = numeric_assignments("penalty_factor", self.penalty_factor).values()
        require(all(0 <= value < math.inf for value in factors), "--penalty-factor takes finite values of 0 or more.")
        weights = numeric_assignments("class_weight", () if self.balanced else self.class_weight).values()
        require(all(0 < value < math.inf for value in weights), "--class-weight takes finite values above 0.")
        numeric_assignments("lower_bound", self.lower_bound)
        numeric_assignments("upper_bound", self.upper_bound)
        if self.threshold is not None and not self.tunes_threshold:
            try:
                in_range = 0 <= float(self.threshold) <= 1
            except ValueError:
                in_range = False
            require(in_range, "--threshold takes a probability, or f1, accuracy or youden.")

    def _check_combinations(self) -> None:
        textbook = self.learning_rate is not None
        conflicts = [
            (self.reg_param and self.c is not None, "Give --reg-param or --c, not both."),
            (max(len(self.reg_param), len(self.l1_ratio)) > 1 and not self.cv, "Several penalties need --cv."),
            (self.cv and self.c is not None, "--cv chooses the penalty: drop --c, or list values with --reg-param."),
            (self.cv and self.inference, "Tuning with --cv makes --inference invalid: drop one of them."),
            (textbook and self.solver != "gd", "--learning-rate needs --solver gd."),
            (textbook and (self.cv or self.warm_start), "--learning-rate starts from zero: drop --cv or --warm-start."),
            (self.robust and not self.inference, "--robust needs --inference."),
            (self.inference and self.multiclass == "ovr", "--inference needs one likelihood: drop --multiclass ovr."),
            (self.inference and self.class_weight and not self.robust, "--class-weight --inference needs --robust."),
            (self.offset and self.multiclass, "--offset applies to two classes only: drop --multiclass."),
            (self.group and not (self.cv or self.holdout), "--group needs --cv or --holdout."),
        ]
        for conflict, message in conflicts:
            require(not conflict, message)


@dataclass(frozen=True, kw_only=True)
class TrainOptions(FitOptions, InputOptions):
    output: str | None = None
    """The model's folder."""
    validation: str | None = None
    """Data to judge the model on, spelled like the input."""
    overwrite: bool = False
    """Replace an earlier model."""
    dry_run: bool = False
    """Print how each column will be treated, and stop."""
    checkpoint_seconds: float = 60
    """Save the fit's state this often, so that the same command can resume it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.output or self.dry_run, "Give the model's folder with --output.")
        self.check_held_out(bool(self.validation))


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(InputOptions):
    model: str
    """The model's folder."""
    label: str | None = None
    """The label column. By default the one from training."""
    weight: str | None = None
    """Column of row weights. By default the one from training, if the data has it."""
    missing: Literal["error", "drop"] = "error"
    """What to do with a row that has no label."""


@dataclass(frozen=True, kw_only=True)
class PredictOptions(InputOptions):
    model: str
    """The model's folder."""
    output: str
    """The folder for the scores."""
    keep: tuple[str, ...] = ()
    """Input columns to write. By default all."""
    explain: int = 0
    """Add each row's K largest contributions."""
    overwrite: bool = False
    """Replace earlier scores."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.explain >= 0, "--explain cannot be negative.")
