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
    large, small = phases(PEERS), phases(6)
    idle = large["idle"]
    checks = {
        "every rail has a path each way": idle["paths"] == idle["paths_up"] == PATHS,
        "no limit is reached": not any(phase["limits_reached"] for phase in large.values()),
        "each peer has two TCP connections each way": idle["tcp_connections"] == 4 * PEERS,
        "idle paths share the budget": 950 <= idle["heartbeats_per_second"] <= 1000,
        "100 busy paths and their witnesses get ten heartbeats a second":
            2900 <= large["busy"]["heartbeats_per_second"] <= 3000,
        "a small cluster gets ten heartbeats a second on every path":
            small["idle"]["heartbeats_per_second"] == 10 * small["idle"]["paths"] == 960,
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
