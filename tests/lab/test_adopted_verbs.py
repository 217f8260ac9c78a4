"""Under rdmactl run, verbs report a program's own errors and odd calls as they do alone."""

import errno

import pytest

from harness import now, wait_until
from support import Records, rdmactl
from support.adopted import RUN

SUCCESS, LOCAL_QP_OPERATION, LOCAL_PROTECTION, RNR_RETRY_EXC = 0, 2, 4, 13
RTS = 3


class Cases:
    def __init__(self, lab, daemons, *arguments):
        self._host, self._daemon = lab.a, daemons.a
        self.output = Records(lab.a.spawn([*RUN, "lab-verbs-cases", *arguments], "app"))
        self.await_qps(2, "rxe0")

    def await_qps(self, count, device):
        wait_until(lambda: [(shown["state"], shown["device"]) for shown in
                            self._daemon.connections()] == [("ready", device)] * count,
                   20, f"{count} QPs on {device}")

    def move(self):
        rdmactl(self._host, "drain", "rxe0", user="root")
        self.await_qps(2, "rxe1")

    def ask(self, case):
        began = now()
        self.output.process.send(case)
        return self.output.expect("answer", 20, began)["result"]


@pytest.fixture
def cases(lab, daemons):
    return Cases(lab, daemons)


def test_oversized_region_costs_no_copies_and_a_solicited_event_comes_after_a_move(cases):
    assert cases.ask("oversized_region") == errno.ENOMEM
    cases.move()
    assert cases.ask("solicited_event") == 1


def test_arming_after_a_move_raises_one_more_event_for_each_poll(cases):
    cases.move()
    assert cases.ask("solicited_event") == 1
    assert cases.ask("exchange") == SUCCESS
    assert cases.ask("rearm_without_polling") <= 1  # The second message may still be on its way.
    assert cases.ask("event_after_one_poll") == 1


def test_bad_lkey_after_a_move_fails_at_once(cases):
    cases.move()
    assert cases.ask("bad_lkey") == LOCAL_PROTECTION


def test_short_receive_shows_its_error(cases):
    assert cases.ask("short_receive") == LOCAL_QP_OPERATION


def test_senders_own_error_leaves_the_receiver_in_rts(daemons, cases):
    assert cases.ask("no_receive") == RNR_RETRY_EXC
    wait_until(lambda: len(daemons.a.events.all("connection.closed")) == 2, 10, "both to close")
    assert cases.ask("receiver_state") == RTS


def test_port_error_is_hidden_while_every_qp_can_heal(lab, cases):
    lab.a.set_link("eth0", False)
    cases.await_qps(2, "rxe1")
    lab.a.set_link("eth0", True)
    assert cases.ask("port_errors") == 0


def test_port_error_is_shown_if_a_qp_cannot_heal(lab, cases):
    assert cases.ask("bind_window") == SUCCESS
    for up in False, True:
        lab.a.set_link("eth0", up)
    assert cases.ask("port_errors") > 0


def test_bind_completes_and_a_match_takes_no_fd_and_the_last_thread_ends_the_process(cases):
    before = cases.ask("open_files")
    cases.ask("add_pair")
    cases.await_qps(4, "rxe0")
    assert cases.ask("open_files") <= before + 1  # The agent may be reading a file in /proc.
    assert cases.ask("bind_window") == SUCCESS
    cases.output.process.send("end_main_thread")
    assert cases.output.process.wait() == 0


def test_srq_that_has_moved_reports_its_limit_and_each_last_wqe_at_the_teardown(lab, daemons):
    cases = Cases(lab, daemons, "srq")
    assert cases.ask("fill_srq") == 0
    cases.move()
    assert cases.ask("reach_limit") == 0
    if lab.kernel == "6.1":  # Its Soft-RoCE never raises LAST_WQE_REACHED.
        assert cases.ask("tear_down_soon") == 0
    else:
        assert cases.ask("tear_down") == 2


def test_drain_leaves_the_qps_of_an_srq_that_cannot_move_working(lab, daemons):
    cases = Cases(lab, daemons, "srq")
    assert cases.ask("add_unconnected_qp") == 0
    assert cases.ask("solicited_event") == 1
    assert cases.ask("exchange") == SUCCESS
    rdmactl(lab.a, "drain", "rxe0", "--timeout", "3", user="root", status=1)
    assert not daemons.a.events.all("connection.down")
    assert cases.ask("exchange") == SUCCESS


def test_ud_qp_outlasts_a_link_down_with_its_receives_and_shows_its_own_error(lab, cases):
    assert cases.ask("add_datagram_qp") == 0
    lab.a.set_link("eth0", False)
    cases.await_qps(2, "rxe1")
    for _ in range(3):
        assert cases.ask("send_datagram") == SUCCESS
    lab.a.set_link("eth0", True)
    assert cases.ask("port_errors") == 0
    assert cases.ask("receive_datagram") == SUCCESS
    assert cases.ask("bad_datagram") > SUCCESS


def test_ud_qp_shows_the_error_of_a_bad_receive(cases):
    assert cases.ask("add_datagram_qp") == 0
    assert cases.ask("receive_datagram") == SUCCESS
    assert cases.ask("bad_datagram_receive") == LOCAL_QP_OPERATION


def test_program_with_only_a_ud_qp_keeps_the_size_of_its_cq(cases):
    assert cases.ask("datagram_growth") == 0
