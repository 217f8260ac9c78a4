/* Random faults of the daemons and the network, and the invariants that every daemon must keep. */
#pragma once

#include "tests/sim/rc.h"

/* This covers the longest hold-down that the few flaps of one seed or case can cause. */
#define HOME_LIMIT (80 * SECOND)

struct host *any_host(void);
/* Sets how devices report rq_psn, and runs the real self-test. Call it before starting a daemon. */
void devices_run_selftest(enum psn_mode psn_mode);
/* Starts every daemon, with handshake settings and MTUs drawn at random. */
void faults_begin(void);
/*
 * Kills, starts, stops or continues a daemon, or filters its TCP. None of these may harm a working
 * connection.
 */
void disturb_daemon(void);
/* Breaks or repairs a cable, a link, an address or the messages between daemons. */
void disturb_network(void);
/* Makes a daemon reconnect some of its connections, or ping a host, as rdmactl would. */
void disturb_by_operator(void);
/* Removes the NIC's device, or adds it again. */
void toggle_device(struct nic *nic);
/* Drains the NIC's device, or ends its drain. */
void toggle_drain(const struct nic *nic);
/* Loses all ACKs after the next few. The next call ends that, so it often hits a resume. */
void disturb_acks(void);
/* Fails every ready connection of the host, without the pause that precedes a planned move. */
void reconnect_abruptly(struct host *host);
void faults_heal(void);
/* The same, and ends what the checker's tests add: lost ACKs, reordering, removals and drains. */
void faults_heal_devices_too(void);
/* Checks the invariants that hold in every daemon between two steps. */
void check_daemons(void);
/* Checks that the daemons release everything once no application is left. */
void check_daemons_empty(void);
/* Runs a healed world for as long as a failback may take. Returns false if that was too short. */
bool faults_await_failbacks(bool (*all_are_home)(void));
