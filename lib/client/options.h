/*
 * The options of a connection, listener or group. Each value is checked when it is set, and their
 * combination when they are used. The object that uses them keeps its own copy.
 */
#pragma once

#include <rdmaclient.h>

#include "lib/protocol/broker.h"

#define OPTION_COUNT (RDMAC_OPT_STALL_MS + 1)

struct device;

struct rdmac_options {
	int32_t value[OPTION_COUNT]; /* by enum rdmac_option */
	bool adopted;
	struct address source;
	char device[DEVICE_NAME_SIZE], preferred[DEVICE_NAME_SIZE];
	struct private_data data;
	struct rdmac_domain *domain;
	struct rdmac_group *group;
};

struct rdmac_options options_defaults(void);
/*
 * Copies the options, or the defaults for NULL, with the domain filled in. The copy keeps its
 * domain and group from being freed until options_release().
 */
int options_hold(struct rdmac_options *copy, const struct rdmac_options *options,
		 struct rdmac *client);
void options_release(struct rdmac_options *copy);
/* The parameters for the daemon, except timeout_ms, which depends on when they are sent. */
struct conn_params options_conn_params(const struct rdmac_options *options);
/* The time at which a duration option would run out if it started now, or NEVER. */
int64_t options_deadline(const struct rdmac_options *options, enum rdmac_option option);
/*
 * The name of the option for which that device has refused a QP, or of the likely ones.
 */
const char *options_name_refused(const struct ibv_qp_cap *cap, const struct device *device);
int private_data_set(struct private_data *data, const void *bytes, size_t size);
