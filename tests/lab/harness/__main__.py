"""Fills the cache ahead of a run, so that ./dev can show progress and refresh apt's lists."""

import argparse
import sys

from .errors import LabError
from .kernel import METAPACKAGES, Kernel
from .programs import Programs

parser = argparse.ArgumentParser(prog="harness", description=__doc__)
parser.add_argument("series", choices=list(METAPACKAGES))
parser.add_argument("--minimal", action="store_true", help="only what the demo needs")
parser.add_argument("--check", action="store_true", help="only exit 1 if something is missing")
options = parser.parse_args()

entries = [Kernel(options.series), Programs(options.minimal)]
if options.check:
    sys.exit(0 if all(entry.cached for entry in entries) else 1)
try:
    for entry in entries:
        entry.fetch()
except LabError as error:
    sys.exit(str(error))
