/*
 * Whether a user, or a peer, may have one more of something. Each function returns the refusal, or
 * a fault with no reason. Neither a restart nor a lower quota takes away what is already held.
 */
#pragma once

#include "daemon/core/fairness/user_peer_limit.h"

struct fault quota_check_caller(struct user *user);
struct fault quota_check_client(struct user *user);
struct fault quota_check_listener(struct user *user);
struct fault quota_check_connection(struct user *user);
/* For a request from that peer to one of the user's listeners. NULL checks only the user. */
struct fault quota_check_request(struct user *user, const struct peer_usage *usage);
/* For more bytes to be queued for the user. */
struct fault quota_check_output(struct user *user);
