"""Turn options and the data's moments into objectives: which coefficients are free, their scale, bounds and weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lr_spark.core.coordinates import Coordinates
from lr_spark.core.matrix import Array
from lr_spark.core.objective import Objective
from lr_spark.core.passes import Target
from lr_spark.core.penalty import Penalty
from lr_spark.core.ridge import Ridge
from lr_spark.errors import InputError
from lr_spark.features.names import Names, listed
from lr_spark.options import FitOptions, assignments, numeric_assignments
from lr_spark.terms.category import Category
from lr_spark.training.addressing import level_feature, per_feature
from lr_spark.training.prepare import Dataset


@dataclass(frozen=True)
class Overrides:
    """What the pyspark.ml front needs and flags cannot say. Bounds are shaped like the coefficients."""

    lower: Array | None = None
    upper: Array | None = None
    softmax: bool = False  # also for two classes


@dataclass(frozen=True)
class Problem:
    data: Dataset
    options: FitOptions
    overrides: Overrides = Overrides()
    aliased: tuple[int, ...] = ()  # features held at 0

    @cached_property
    def class_weights(self) -> Array:
        totals = self.data.class_totals
        if self.options.balanced:
            return totals.sum() / (len(totals) * totals)
        weights = np.ones(len(totals))
        for label, weight in numeric_assignments("class_weight", self.options.class_weight).items():
            weights[self.data.plan.encoding.classes.require(label, "--class-weight")] = weight
        return weights

    @cached_property
    def class_totals(self) -> Array:
        return self.data.class_totals * self.class_weights

    @property
    def weight(self) -> float:
        return float(self.class_totals.sum())

    @property
    def reg_param(self) -> float:
        """The penalty that was asked for; with --cv, the strongest."""
        options = self.options
        if options.reg_param:
            return max(options.reg_param)
        return 0.0 if options.inference and options.c is None else 1 / ((options.c or 1.0) * self.weight)

    @property
    def one_vs_rest(self) -> bool:
        return self.options.multiclass == "ovr" and len(self.class_totals) > 2

    @cached_property
    def targets(self) -> list[Target]:
        """Their coefficients, one below the other, are the model's."""
        classes = self.data.plan.encoding.classes
        positives = list(range(len(classes.names))) if self.one_vs_rest else [classes.positive]
        weights = tuple(self.class_weights) if self.options.class_weight else None
        return [Target(None if self.overrides.softmax else positive, None, weights) for positive in positives]

    @property
    def softmax(self) -> bool:
        return self.targets[0].positive is None

    @property
    def row_classes(self) -> list[str]:
        names = self.data.plan.encoding.classes.names
        return list(names) if self.softmax else [names[target.positive or 0] for target in self.targets]

    @cached_property
    def bounds(self) -> tuple[Array, Array]:
        encoding, options, given = self.data.plan.encoding, self.options, self.overrides
        lower = (
            per_feature(encoding, "lower_bound", options.lower_bound, -np.inf) if given.lower is None else given.lower
        )
        upper = (
            per_feature(encoding, "upper_bound", options.upper_bound, np.inf) if given.upper is None else given.upper
        )
        if np.any((lower > upper) | (lower == np.inf) | (upper == -np.inf)):
            raise InputError("A lower bound is above its upper bound. Correct --lower-bound or --upper-bound.")
        return lower, upper

    @cached_property
    def bounded(self) -> Array:
        """By feature."""
        return np.atleast_2d(np.isfinite(self.bounds[0]) | np.isfinite(self.bounds[1])).max(axis=0)

    @cached_property
    def coordinates(self) -> Coordinates:
        moments, anchor, encoding = self.data.moments, self.data.plan.anchor, self.data.plan.encoding
        variance, mean = np.append(moments.variance, 1), np.append(moments.mean, 0)
        raw_square = variance + (mean + anchor) ** 2
        intercept = not self.options.no_intercept
        centred = intercept and not self.bounded[-1]
        varies = (variance if intercept else raw_square) > 0
        varies[-1] = intercept
        free = np.tile(varies, (len(self.class_totals) if self.softmax else 1, 1))
        free[:, [*self.references, *self.aliased]] = False
        if self.softmax and self.reg_param == 0 and not self.bounded.any():
            free[0] = False
        free[:, :-1] |= ((self.bounds[0] > 0) | (self.bounds[1] < 0))[..., :-1]
        square = variance if centred else raw_square
        # For an indicator, the share of rows that have it. Dense columns rank above, and the intercept first.
        fill = 1 - variance / np.maximum(raw_square, 1e-300) + ((anchor != 0) | self._dense_features())
        fill[-1] = 3
        indicator = np.abs(raw_square - mean - anchor) <= 1e-12 * raw_square
        indicator[-1] = True
        return Coordinates(
            free,
            anchor,
            mean if centred else -anchor,
            np.sqrt(np.where(square > 0, square, 1)),
            moments.squares / moments.weight,
            fill,
            indicator,
            moments.rows,
            moments.entries,
            tuple(encoding.span(term) for term in encoding.terms if term.is_one_hot and centred),
        )

    def _dense_features(self) -> Array:
        encoding = self.data.plan.encoding
        dense = np.zeros(encoding.width + 1, bool)
        dense[[-1, *encoding.features(lambda term: term.dense_places)]] = True
        return dense

    @cached_property
    def references(self) -> list[int]:
        encoding, references = self.data.plan.encoding, {}
        categories = list(encoding.of_sort(Category).values())
        if self.reg_param == 0:
            references = {c.name: encoding.starts[c.name] for c in categories[self.options.no_intercept :]}
        names = Names([column.name for column in categories], "The model, among its categorical columns,")
        for name, level in assignments("reference", self.options.reference).items():
            column = encoding.of_sort(Category)[names.require(name, "Correct --reference, or add --categorical.")]
            if (feature := level_feature(encoding, column, level)) is None:
                known = listed(column.levels[:10].to_pylist())
                raise InputError(f"--reference: column {name!r} has no level {level!r}. Its levels begin {known}.")
            references[column.name] = feature
        return list(references.values())

    @cached_property
    def _penalty_weights(self) -> tuple[Array, Array]:
        """Of the L1 and the L2 term, for each coordinate."""
        encoding, deviation = self.data.plan.encoding, np.append(self.data.moments.standard_deviation, 0)
        scaled = np.full(encoding.width + 1, self.options.scale == "all")
        if self.options.scale == "numeric":
            scaled[encoding.features(lambda term: term.scaled_places)] = True
        factor = per_feature(encoding, "penalty_factor", self.options.penalty_factor, 1.0)
        factor[-1] = 0
        scale = self.coordinates.flatten(np.where(scaled & (deviation > 0), deviation, 1)) * self.coordinates.unit
        factor = self.coordinates.flatten(factor)
        return factor * scale, factor * scale**2

    def objective(self, target: Target, reg_param: float, l1_ratio: float, held_out: int | None = None) -> Objective:
        l1, l2 = self._penalty_weights
        penalty = Penalty(reg_param * l1_ratio * l1, Ridge(reg_param * (1 - l1_ratio) * l2), *self._coordinate_bounds)
        return Objective(self.coordinates, replace(target, held_out=held_out), penalty)

    @cached_property
    def _coordinate_bounds(self) -> list[Array]:
        return [self.coordinates.flatten(bound) / self.coordinates.unit for bound in self.bounds]

    def shares(self, target: Target) -> Array:
        """Of each outcome of the target in the total weight; the positive one comes last."""
        shares = self.class_totals / self.weight
        return shares if target.positive is None else np.array([1 - shares[target.positive], shares[target.positive]])

    def null_start(self, target: Target) -> Array:
        """The best model with intercepts alone, offsets aside."""
        logs, coefficients = np.log(self.shares(target).clip(1e-300)), np.zeros(self.coordinates.free.shape)
        coefficients[:, -1] = (logs - logs[0])[-len(coefficients) :]
        return self.coordinates.from_model(coefficients)

    def start_from(self, coefficients: Array) -> Array:
        """Coordinates with the same margins, where the coefficients use features or a class that are fixed here."""
        coefficients, encoding = coefficients.copy(), self.data.plan.encoding
        if self.softmax and not self.coordinates.free[0].any():
            coefficients -= coefficients[0]
        owner = encoding.term_numbers() if self.references else np.zeros(0, int)
        for feature in self.references:
            moved = coefficients[:, feature, None].copy()
            coefficients[:, encoding.span(encoding.terms[owner[feature]])] -= moved
            coefficients[:, -1:] += moved
        return self.coordinates.from_model(coefficients)

    def coefficients(self, solutions: list[Array]) -> Array:
        """The model's matrix, from each target's coordinates."""
        matrix = np.concatenate([self.coordinates.to_model(u) for u in solutions])
        if self.softmax and self.coordinates.free[0].any() and not self.bounded[-1]:
            matrix[:, -1] -= matrix[:, -1].mean()
        return np.where(self.coordinates.free, np.clip(matrix, *self.bounds), 0) + 0.0
