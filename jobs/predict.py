"""spark-submit [Spark's options] jobs/predict.py [the options of `lr-spark predict`]"""

import sys

from lr_spark.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
