"""Fetches a kernel ahead of a run, so that ./dev can show progress and refresh apt's lists."""

import argparse
import sys

from .errors import LabError
from .kernel import METAPACKAGES, Kernel

parser = argparse.ArgumentParser(prog="harness", description=__doc__)
parser.add_argument("series", choices=list(METAPACKAGES))
parser.add_argument("--check", action="store_true", help="only exit 1 if it is not in the cache")
options = parser.parse_args()

kernel = Kernel(options.series)
if options.check:
    sys.exit(0 if kernel.cached else 1)
try:
    kernel.fetch()
except LabError as error:
    sys.exit(str(error))
