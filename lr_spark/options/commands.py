"""All the options of each command."""

from dataclasses import dataclass
from typing import Literal

from lr_spark.options.base import require
from lr_spark.options.fitting import FitOptions
from lr_spark.options.inputs import InputOptions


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
