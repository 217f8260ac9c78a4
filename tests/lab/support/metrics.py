"""Prometheus's text format, and promtool."""

import json
import re
import subprocess

from harness.programs import Programs

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*")')


def promtool(*arguments: object, input: str = "") -> None:
    programs = Programs()
    programs.fetch()
    done = subprocess.run([programs.root / "usr/bin/promtool", *map(str, arguments)], input=input,
                          text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr


class Metrics:
    """A scrape that promtool has accepted."""

    def __init__(self, text: str) -> None:
        promtool("check", "metrics", input=text)
        self.families = set(re.findall(r"^# TYPE (\w+)", text, re.M))
        self.samples = []
        for line in text.splitlines():
            if not line.startswith("#"):
                name, labels, value = SAMPLE.fullmatch(line).groups()
                pairs = {key: json.loads(quoted) for key, quoted in LABEL.findall(labels or "")}
                self.samples.append((name, pairs, float(value)))

    def total(self, name: str, **labels: str) -> float:
        """The sum of the samples with these labels, of which there must be one."""
        values = [value for its_name, its_labels, value in self.samples
                  if its_name == name and labels.items() <= its_labels.items()]
        assert values, f"no {name} has {labels}"
        return sum(values)
