/* Random faults of the daemons and the network, shared by the simulations. */
#pragma once

#include "tests/sim/rc.h"

struct host *any_host(void);
/* Gives the devices that habit, and has the real self-test judge them. Before any daemon starts. */
void devices_run_selftest(enum psn_mode psn_mode);
/* Starts every daemon, with handshake settings and MTUs drawn at random. */
void faults_begin(void);
/* Kills, starts, stops or continues a daemon, or filters its TCP. Promise 4 holds through these. */
void disturb_daemon(void);
/* Breaks or mends a cable, a link, an address or the messages between daemons. */
void disturb_network(void);
/* Has a daemon reconnect one of its connections, or ping. */
void disturb_by_operator(void);
/* Ends every generation there, without the pause of a planned move. */
void reconnect_abruptly(struct host *host);
void faults_heal(void);
/* Whatever must be true of every daemon between two steps. */
void check_daemons(void);
/* With no application left, each daemon must in time hold nothing at all. */
void check_daemons_empty(void);
