/*
 * Whether a user, or a peer, may have one more. Each answer is the refusal, or has no reason.
 * Nothing that is already held is ever taken away, by a restart or by a lower quota.
 */
#pragma once

#include "daemon/core/fairness/user.h"
#include "daemon/core/path/peer.h"

struct fault quota_check_caller(struct user *user);
struct fault quota_check_client(struct user *user);
struct fault quota_check_listener(struct user *user);
struct fault quota_check_connection(struct user *user);
/* For a request from that peer to one of the user's listeners. NULL is a plain peer. */
struct fault quota_check_request(struct user *user, const struct peer *peer);
/* For more bytes to be queued for the user. */
struct fault quota_check_output(struct user *user);
