/* Compares a user's and a peer's counts with the configured quotas. */
#include "daemon/core/fairness/quota.h"

#include "daemon/core/common/io.h"
#include "lib/base/system.h"

static struct fault refuse(struct user *user, const struct peer *peer, enum quota quota)
{
	struct fault fault = FAULT_CODE(REASON_QUOTA, quota);

	if (system_now() >= user->next_notice[quota]) {
		user->next_notice[quota] = system_now() + QUOTA_NOTICE_INTERVAL;
		io_notice(user->core, &(struct notice){ .type = NOTICE_QUOTA_REACHED,
							.user = user,
							.peer = peer,
							.fault = fault });
	}
	return fault;
}

static const struct quotas *quotas_of(const struct user *user)
{
	return &user->core->settings.per_user;
}

struct fault quota_check_output(struct user *user)
{
	return user->output_bytes >= quotas_of(user)->output_bytes
		       ? refuse(user, NULL, QUOTA_USER_OUTPUT)
		       : FAULT(REASON_NONE);
}

/* Only its hello tells a library that is returning from a new one, so this is counted apart. */
struct fault quota_check_caller(struct user *user)
{
	return user->callers >= MAX(quotas_of(user)->clients, USER_CALLERS_MIN)
		       ? refuse(user, NULL, QUOTA_USER_CLIENTS)
		       : FAULT(REASON_NONE);
}

struct fault quota_check_client(struct user *user)
{
	if (user->clients >= quotas_of(user)->clients)
		return refuse(user, NULL, QUOTA_USER_CLIENTS);
	if (user->core->client_count >= CLIENTS_MAX && user->uid != 0)
		return FAULT(REASON_LIMIT);
	return quota_check_output(user);
}

struct fault quota_check_listener(struct user *user)
{
	return user->listeners >= quotas_of(user)->listeners
		       ? refuse(user, NULL, QUOTA_USER_LISTENERS)
		       : quota_check_output(user);
}

/* Closed ones are remembered for a while. They count, but cannot use up a small quota. */
static bool is_full(const struct holdings *held, uint32_t quota, uint32_t with_closed)
{
	return held->open >= quota || held->open + held->closed >= MAX(quota, with_closed);
}

struct fault quota_check_connection(struct user *user)
{
	if (is_full(&user->held, quotas_of(user)->connections, USER_OPEN_AND_CLOSED_MIN))
		return refuse(user, NULL, QUOTA_USER_CONNECTIONS);
	if (user->core->connection_count >= CONNECTIONS_MAX)
		return FAULT(REASON_LIMIT);
	return quota_check_output(user);
}

/* One user with an account on both hosts could fill the peer's quota, so the others keep a part. */
static struct fault check_peer(struct user *user, const struct peer_usage *usage)
{
	const struct quotas *quotas = &user->core->settings.per_peer;
	const struct user_peer_limit *limit = user_peer_limit_find(usage, user);
	struct holdings own = limit ? limit->held : (struct holdings){ 0 };

	if (is_full(&usage->held, quotas->connections, PEER_OPEN_AND_CLOSED_MIN) &&
	    own.open + own.closed >= quotas->connections / PEER_QUOTA_PARTS)
		return refuse(user, usage->peer, QUOTA_PEER_CONNECTIONS);
	if (usage->held.pending >= quotas->pending_accepts &&
	    own.pending >= quotas->pending_accepts / PEER_QUOTA_PARTS)
		return refuse(user, usage->peer, QUOTA_PEER_PENDING);
	return FAULT(REASON_NONE);
}

struct fault quota_check_request(struct user *user, const struct peer_usage *usage)
{
	struct fault fault = quota_check_connection(user);

	if (fault.reason)
		return fault;
	if (user->held.pending >= quotas_of(user)->pending_accepts)
		return refuse(user, NULL, QUOTA_USER_PENDING);
	return usage ? check_peer(user, usage) : fault;
}
