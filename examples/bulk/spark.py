"""Convert the `chat` column of Parquet files on a Spark cluster whose workers have uimessage installed.

spark-submit examples/bulk/spark.py INPUT OUTPUT
"""

import sys
from collections.abc import Iterable, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from uimessage import arrow


def with_model_messages(chats: DataFrame) -> DataFrame:
    """Add the columns `model` and `error`."""

    def convert(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            # Spark already runs a task on each core.
            results, errors = arrow.convert(batch["chat"], jobs=1)
            batch = batch.append_column("model", pa.array(results, pa.string()))
            yield batch.append_column("error", pa.array(errors, pa.string()))

    return chats.mapInArrow(convert, f"{chats.schema.toDDL()}, model string, error string")


if __name__ == "__main__":
    source, target = sys.argv[1:]
    spark = SparkSession.builder.getOrCreate()
    with_model_messages(spark.read.parquet(source)).write.parquet(target)
