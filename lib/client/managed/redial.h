/*
 * Takes a replay queue from a peer that has gone to a new process.
 *
 * Nothing that was meant for the old process may reach the new one. A restarted program often has
 * the same keys and addresses, so an old rkey could well be valid there. The steps are:
 *
 * 1. Posts are refused, and every request gets its outcome, as at a close.
 * 2. The application polls them all. A message of the old peer, which may hand out an rkey, thus
 *    never arrives after the news of the new one.
 * 3. The counts of messages start again from 0, and the connection dials.
 * 4. The application frees the event that has RDMAC_EVENT_NEW_PEER. Only then are posts taken.
 *
 * The caller holds the client's lock, and these take the group's.
 */
#pragma once

#include "lib/client/conn.h"

void redial_refuse_posts(struct rdmac_conn *conn);
/* Returns false if outcomes have yet to be polled. conn_on_reported() follows when they are. */
bool redial_forget_peer(struct rdmac_conn *conn);
/* The application has dealt with the news of the peer that it had in that generation. */
void redial_allow_posts(struct rdmac_conn *conn, uint32_t generation);
