"""Write one shard's scores as Parquet that Spark, pandas and DuckDB all read."""

import os
import uuid
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from lr_spark.errors import InputError
from lr_spark.features.source import Batches
from lr_spark.model.scoring import Counts, Predictor


@dataclass(frozen=True)
class ScoreWriter:
    predictor: Predictor
    schema: pa.Schema
    folder: str

    def write(self, shard: int, batches: Batches) -> Counts:
        """Under a name of its own until it is whole, since Spark may run a task twice."""
        counts, unfinished = Counts(), os.path.join(self.folder, f".{uuid.uuid4().hex}")
        if not os.path.isdir(self.folder):
            raise InputError(f"An executor cannot see {self.folder}. Give an --output that all nodes share.")
        # Measurements seldom repeat or compress, and trying costs more than writing them.
        plain = [field.name for field in self.schema if pa.types.is_floating(field.type)]
        others = [name for name in self.schema.names if name not in plain]
        with pq.ParquetWriter(unfinished, self.schema, use_dictionary=others) as writer:
            for batch in self.predictor.predict(batches, counts):
                try:
                    table = pa.Table.from_batches([batch]).cast(self.schema)
                except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                    raise InputError(f"The input files differ in their types ({error}). Make them agree.") from None
                writer.write_table(table)
        os.replace(unfinished, os.path.join(self.folder, f"part-{shard:05}.parquet"))
        return counts
