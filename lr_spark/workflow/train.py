"""`lr-spark train`."""

from dataclasses import replace

from lr_spark.errors import RejectedModel
from lr_spark.features.planning import Plan
from lr_spark.model.fitted import FittedModel
from lr_spark.options import TrainOptions
from lr_spark.progress import status
from lr_spark.training import pipeline
from lr_spark.training.checkpoint import Vault
from lr_spark.training.fit import Fit
from lr_spark.training.prepare import stage
from lr_spark.workflow.engine import Engine, Place
from lr_spark.workflow.inputs import open_input
from lr_spark.workflow.models import load_model, save_model
from lr_spark.workflow.outlining import Expected
from lr_spark.workflow.publishing import CHECKPOINT, check_model_output, refuse_overlap, write_files


def plan(options: TrainOptions) -> Plan:
    with Engine(options.master) as engine:
        expected = Expected((options.label,))
        return engine.retrying_unsplit(lambda: stage(open_input(engine, options, expected).source, options).plan)


def train(options: TrainOptions) -> FittedModel:
    with Engine(options.master) as engine:
        output = engine.place(str(options.output))
        check_model_output(output, options.overwrite)
        earlier = load_model(engine.place(options.warm_start)) if options.warm_start else None
        try:
            fitted = engine.retrying_unsplit(lambda: _fit(engine, options, output, earlier))
        except RejectedModel:
            output.storage.delete((output / CHECKPOINT).path)  # there is nothing left to resume
            raise
        status("Writing the model")
        check_model_output(output, options.overwrite)  # another run may have finished meanwhile
        save_model(fitted, output)
        return fitted.model


def _fit(engine: Engine, options: TrainOptions, output: Place, earlier: FittedModel | None) -> Fit:
    data = open_input(engine, options, Expected((options.label,)))
    refuse_overlap(output, data.paths)
    validation = None
    if options.validation:
        other = replace(options, input=options.validation, table=None, where=None, skip_rows=0, format=None)
        opened = open_input(engine, other, Expected((options.label,), {"format": options.format} | data.spelling))
        refuse_overlap(output, opened.paths)
        validation = opened.source
    vault = Vault(
        lambda: output.storage.read((output / CHECKPOINT).path),
        lambda state: write_files(output, {CHECKPOINT: state}),
        options.checkpoint_seconds,
    )
    fitted = pipeline.train(data.source, options, earlier, validation, vault)
    return replace(fitted, model=replace(fitted.model, spelling=fitted.model.spelling | data.spelling))
