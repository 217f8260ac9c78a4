"""Packet drops, each in an nftables table of its own so that they come and go independently.

They sit in the input hook: a drop on output fails the send locally, which no network does.
"""

import itertools
import re

from .channel import Channel
from .clock import now

_serial = itertools.count(1)


class Fault:
    """Drops what matches from `started` until end(), on one interface or on every cable."""

    def __init__(self, channel: Channel, match: str, interface: str | None,
                 verdict: str = "drop") -> None:
        self._channel = channel
        self._table = f"inet fault{next(_serial)}"
        channel.call("nft", f"""
            table {self._table} {{
                counter dropped {{ }}
                chain input {{
                    type filter hook input priority filter
                    icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept
                    iifname "{interface or 'eth*'}" {match} counter name dropped {verdict}
                }}
            }}""")
        self.started = now()

    def packets(self) -> int:
        """How many packets this fault has dropped. It still answers after end()."""
        listing = self._channel.call("nft", f"list counter {self._table} dropped")
        return int(re.findall(r"packets (\d+)", listing)[0])

    def end(self) -> float:
        """Lift the fault, and return the last time at which it was certainly in force."""
        time = now()
        self._channel.call("nft", f"flush chain {self._table} input")
        return time
