"""spark-submit [Spark's options] jobs/train.py [the options of `lr-spark train`]"""

import sys

from lr_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
