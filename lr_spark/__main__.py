import sys

from lr_spark.cli import main

sys.exit(main())
