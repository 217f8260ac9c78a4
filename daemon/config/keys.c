/* Defines the table of keys. The rows of a section must be adjacent, for config_print(). */
#include "daemon/config/keys.h"

#include <string.h>

#include "daemon/core/common/limits.h"

#define FIELD(member) offsetof(struct config, member), sizeof(((struct config *)0)->member)
#define LIST(member, capacity, count) FIELD(member), 0, capacity, offsetof(struct config, count)
#define RANGE(member, least, most) FIELD(member), least, most, 0
#define PLAIN(member) RANGE(member, 0, 0)

#define MINUTE (60 * SECOND)
#define QUOTA_MAX 1000000000
#define SPEED_MAX 100000000

/* clang-format off */
const struct key keys[] = {
	{ "devices", "use", VALUE_PATTERNS, LIST(use.pattern, PATTERNS_MAX, use.count) },
	{ "devices", "exclude", VALUE_PATTERNS, LIST(exclude.pattern, PATTERNS_MAX, exclude.count) },
	{ "devices", "prefer", VALUE_DEVICES, LIST(settings.preferred, PREFERRED_MAX, settings.preferred_count) },
	{ "devices", "pair", VALUE_RAIL_PAIRS, LIST(settings.rail_map.entry, RAIL_MAP_MAX, settings.rail_map.count) },

	{ "connections", "handshake", VALUE_HANDSHAKE, PLAIN(settings.handshake) },
	{ "connections", "traffic_class", VALUE_NUMBER_OR_AUTO, RANGE(settings.traffic_class, 0, 255) },
	/* 0 would mean no timeout at all, and some devices take 7 retries as "for ever". */
	{ "connections", "ack_timeout", VALUE_NUMBER, RANGE(settings.ack_timeout, 1, 31) },
	{ "connections", "managed_ack_timeout", VALUE_NUMBER, RANGE(settings.managed_ack_timeout, 0, 31) },
	{ "connections", "retry_count", VALUE_NUMBER, RANGE(settings.retry_count, 0, 6) },
	{ "connections", "force_fallback", VALUE_SWITCH, PLAIN(settings.force_fallback) },
	{ "connections", "shared_atomics", VALUE_SWITCH, PLAIN(settings.shared_atomics) },
	{ "connections", "share_tcp_from", VALUE_NUMBER, RANGE(settings.share_tcp_from, 0, 1000000) },

	{ "timeouts", "dial", VALUE_DURATION, RANGE(settings.dial_timeout, 100 * MSEC, MINUTE) },
	{ "timeouts", "step", VALUE_DURATION, RANGE(settings.step_timeout, 100 * MSEC, MINUTE) },
	{ "timeouts", "cm", VALUE_DURATION, RANGE(settings.cm_timeout, 100 * MSEC, MINUTE) },

	{ "heartbeat", "interval", VALUE_DURATION, RANGE(settings.heartbeat_interval, 10 * MSEC, MINUTE) },
	{ "heartbeat", "missed", VALUE_NUMBER, RANGE(settings.heartbeats_missed, 1, HEARTBEATS_MISSED_MAX) },
	{ "heartbeat", "budget", VALUE_NUMBER, RANGE(settings.heartbeat_budget, 1, HEARTBEAT_BUDGET_MAX) },

	{ "backoff", "first", VALUE_DURATION, RANGE(settings.backoff_first, MSEC, MINUTE) },
	{ "backoff", "max", VALUE_DURATION, RANGE(settings.backoff_max, MSEC, 10 * MINUTE) },

	{ "hold_down", "first", VALUE_DURATION, RANGE(settings.hold_down_first, 100 * MSEC, 60 * MINUTE) },
	{ "hold_down", "max", VALUE_DURATION, RANGE(settings.hold_down_max, 100 * MSEC, 1440 * MINUTE) },

	{ "access", "allow", VALUE_SUBNETS, LIST(settings.allowed, ALLOWED_MAX, settings.allowed_count) },
	{ "access", "admin_group", VALUE_GROUP, PLAIN(admin_group) },
	{ "access", "key_file", VALUE_FILE, PLAIN(key_file) },

	{ "user_quota", "clients", VALUE_NUMBER, RANGE(settings.per_user.clients, 1, QUOTA_MAX) },
	{ "user_quota", "connections", VALUE_NUMBER, RANGE(settings.per_user.connections, 1, QUOTA_MAX) },
	{ "user_quota", "listeners", VALUE_NUMBER, RANGE(settings.per_user.listeners, 1, QUOTA_MAX) },
	{ "user_quota", "pending_accepts", VALUE_NUMBER, RANGE(settings.per_user.pending_accepts, 1, QUOTA_MAX) },
	{ "user_quota", "buffered_output", VALUE_SIZE, RANGE(settings.per_user.output_bytes, 64 << 10, 64ULL << 30) },

	{ "peer_quota", "connections", VALUE_NUMBER, RANGE(settings.per_peer.connections, 1, QUOTA_MAX) },
	{ "peer_quota", "pending_accepts", VALUE_NUMBER, RANGE(settings.per_peer.pending_accepts, 1, QUOTA_MAX) },
	{ "peer_quota", "buffered_output", VALUE_SIZE, RANGE(settings.per_peer.output_bytes, 64 << 10, 64ULL << 30) },

	{ "health", "ports", VALUE_EXPECTED_PORTS, LIST(health.ports, EXPECTED_PORTS_MAX, health.port_count) },
	{ "health", "min_ports", VALUE_NUMBER, RANGE(health.min_ports, 0, 256) },
	{ "health", "speed", VALUE_SPEED, RANGE(health.speed, 1, SPEED_MAX) },
	{ "health", "flaps", VALUE_NUMBER, RANGE(health.flaps, 0, FLAPS_MAX) },
	{ "health", "flap_window", VALUE_DURATION, RANGE(health.flap_window, SECOND, 1440 * MINUTE) },

	{ "watch", "hosts", VALUE_HOSTS, LIST(watch, WATCHED_HOSTS_MAX, watch.count) },

	{ "metrics", "listen", VALUE_ENDPOINT, PLAIN(metrics) },
	{ "metrics", "process_names", VALUE_SWITCH, PLAIN(process_names) },
};
/* clang-format on */

const size_t key_count = ARRAY_SIZE(keys);
_Static_assert(ARRAY_SIZE(keys) <= CONFIG_KEYS_MAX, "every key needs an origin");

const struct key *key_find(const char *section, const char *name)
{
	for (size_t i = 0; i < key_count; i++)
		if (!strcmp(keys[i].section, section) && !strcmp(keys[i].name, name))
			return &keys[i];
	return NULL;
}

bool key_is_list(const struct key *key)
{
	return key->type >= VALUE_DEVICES;
}

const struct origin *key_origin(const struct key *key, const struct config *config)
{
	return &config->origins[key - keys];
}
