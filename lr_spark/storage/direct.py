"""Which file systems tasks can use without Hadoop."""

from collections.abc import Callable

from lr_spark.errors import NeedsSpark
from lr_spark.storage import azure, gcs, hdfs, s3
from lr_spark.storage.base import Storage
from lr_spark.storage.failures import retried
from lr_spark.storage.hdfs import HdfsStorage
from lr_spark.storage.objects import ObjectStorage
from lr_spark.storage.settings import HadoopSettings

CONNECT_BY_SCHEME: dict[str, Callable[[str, HadoopSettings], HdfsStorage | ObjectStorage]] = {
    "hdfs": hdfs.connect,
    "gs": gcs.connect,
    **dict.fromkeys(("s3", "s3a", "s3n"), s3.connect),
    **dict.fromkeys(("abfs", "abfss", "wasb", "wasbs", "az"), azure.connect),
}


def direct_storage(root: str, hadoop: HadoopSettings) -> Storage:
    """`root` is a scheme and an authority, such as s3://bucket. Raises NeedsSpark, with the reason."""
    scheme = root.partition(":")[0]
    if scheme not in CONNECT_BY_SCHEME:
        raise NeedsSpark(f"only Hadoop opens {scheme}: paths")
    storage = CONNECT_BY_SCHEME[scheme](root, hadoop)
    retried(lambda: storage.client, "read", root, storage.secrets)  # a missing library shows now
    return storage
