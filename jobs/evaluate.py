"""spark-submit [Spark's options] jobs/evaluate.py [the options of `lr-spark evaluate`]"""

import sys

from lr_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
