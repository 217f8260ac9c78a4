"""Checks the counts of one host among 1,000 with eight rails, from bench-cluster. Prints TAP."""

import json
import subprocess
import sys

PEERS = 1000
PATHS = 2 * 8 * PEERS


def phases(peers: int) -> dict[str, dict]:
    output = subprocess.run([sys.argv[1], str(peers)], check=True, stdout=subprocess.PIPE).stdout
    return {phase["type"]: phase for phase in map(json.loads, output.splitlines())}


def main() -> int:
    large = phases(PEERS)
    idle = large["idle"]
    checks = {
        "every rail has a path each way": idle["paths"] == idle["paths_up"] == PATHS,
        "no limit is reached": not any(phase["limits_reached"] for phase in large.values()),
        "every connection outlives a silent rail": large["failover"]["connections"] == PATHS,
    }
    print(f"1..{len(checks)}")
    for phase in large.values():
        print("#", json.dumps(phase))
    for name, passed in checks.items():
        print("ok" if passed else "not ok", "-", name)
    return not all(checks.values())


if __name__ == "__main__":
    sys.exit(main())
