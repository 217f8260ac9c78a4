"""adapter.so, which makes Soft-RoCE behave like an adapter for the programs started behind it."""

import json

from harness.process import Process

ADAPTERS = "mlx5", "bnxt_re", "irdma"


def imitating(adapter: str) -> tuple[str, ...]:
    """The words to put before a command."""
    return "env", "LD_PRELOAD=/usr/local/bin/adapter.so", f"LAB_ADAPTER={adapter}"


def imitated(process: Process) -> dict[str, int]:
    """The counts that the layer printed when the process exited."""
    line, = (line.text for line in process.errors if line.text.startswith("adapter: "))
    return json.loads(line.removeprefix("adapter: "))
