"""Usage: count_results.py meson|pytest LOG

Prints "PASSED FAILED" for meson's testlog.json or pytest's JUnit file. A skip is neither.
"""

import json
import re
import sys
from xml.etree import ElementTree

# A case's line in TAP, or in cmocka's own format.
PASSED_CASE = re.compile(r"^(ok\b(?!.*# *SKIP)|\[       OK \] )", re.M | re.I)
FAILED_CASE = re.compile(r"^not ok\b(?!.*# *(SKIP|TODO))", re.M | re.I)


def count_meson(path: str) -> tuple[int, int]:
    passed = failed = 0
    with open(path, encoding="utf-8") as log:
        for program in map(json.loads, log):
            output = program.get("stdout") or ""
            good, bad = len(PASSED_CASE.findall(output)), len(FAILED_CASE.findall(output))
            if program["result"] in ("OK", "EXPECTEDFAIL"):
                good = max(good, 1)
            elif program["result"] != "SKIP":
                bad = max(bad, 1)  # A crash or a leak report belongs to no case.
            passed += good
            failed += bad
    return passed, failed


def count_pytest(path: str) -> tuple[int, int]:
    # A test that fails and then fails its teardown is listed twice.
    outcomes: dict[tuple[str | None, str | None], set[str]] = {}
    for case in ElementTree.parse(path).iter("testcase"):
        tags = outcomes.setdefault((case.get("classname"), case.get("name")), set())
        tags.update(child.tag for child in case)
    failed = sum(bool(tags & {"failure", "error"}) for tags in outcomes.values())
    passed = sum(not tags & {"failure", "error", "skipped"} for tags in outcomes.values())
    return passed, failed


if __name__ == "__main__":
    print(*{"meson": count_meson, "pytest": count_pytest}[sys.argv[1]](sys.argv[2]))
