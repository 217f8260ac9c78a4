"""Runs a script's tests, each in a temporary folder of its own, and prints TAP."""

import tempfile
import traceback
from pathlib import Path


def run_tests(names: dict) -> None:
    tests = [test for name, test in names.items() if name.startswith("test_")]
    print(f"1..{len(tests)}")
    for number, test in enumerate(tests, 1):
        try:
            with tempfile.TemporaryDirectory() as folder:
                test(Path(folder).resolve())
            print(f"ok {number} - {test.__name__}")
        except Exception:
            traceback.print_exc()
            print(f"not ok {number} - {test.__name__}")


def assert_equal(actual: object, expected: object) -> None:
    assert actual == expected, f"\n     got {actual!r}\nexpected {expected!r}"
