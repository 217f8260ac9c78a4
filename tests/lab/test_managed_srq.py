"""Managed connections that share a group's receives, through faults and on two devices."""

import pytest

from support.srq import SrqCheckers


def test_black_hole_loses_no_message_and_no_receive(lab, daemons, figure):
    # Soft-RoCE can damage a message of several packets when an outage begins during RNR retries.
    checkers = SrqCheckers(lab, daemons.b, 32, "single-packets")
    figure(f"stalled for {checkers.survive_a_black_hole():.2f} s")
    checkers.use_every_receive()
    checkers.finish()


@pytest.mark.long
def test_long_messages_and_their_receives_survive_both_faults(lab, daemons, figure):
    checkers = SrqCheckers(lab, daemons.b, 256, "paced", "no-atomics")
    figure(f"stalled for {checkers.survive_a_link_down():.2f} s on a link-down, "
           f"and {checkers.survive_a_black_hole():.2f} s in a black hole")
    checkers.use_every_receive()
    checkers.finish()
