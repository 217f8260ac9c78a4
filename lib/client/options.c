/* The options' defaults and ranges, and the checks on their combinations. */
#include "lib/client/options.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/client/domain.h"
#include "lib/client/error.h"
#include "lib/client/group.h"

#define DEPTH_MAX (1 << 20)

static const struct {
	const char *name;
	int32_t initial, least, most;
	bool may_be_forever;
} ranges[OPTION_COUNT] = {
#define RANGE(name, ...) [name] = { #name, __VA_ARGS__ }
	RANGE(RDMAC_OPT_SEND_DEPTH, 128, 1, DEPTH_MAX, false),
	RANGE(RDMAC_OPT_RECV_DEPTH, 128, 1, DEPTH_MAX, false),
	RANGE(RDMAC_OPT_SEND_SGE, 1, 1, 256, false),
	RANGE(RDMAC_OPT_RECV_SGE, 1, 1, 256, false),
	RANGE(RDMAC_OPT_INLINE_SIZE, 0, 0, 4096, false),
	RANGE(RDMAC_OPT_READS, 16, 1, 128, false),
	RANGE(RDMAC_OPT_SINGLE_CQ, 0, 0, 1, false),
	RANGE(RDMAC_OPT_TRAFFIC_CLASS, -1, 0, 255, false),
	RANGE(RDMAC_OPT_TIMEOUT_MS, 10000, 1, INT32_MAX, true),
	RANGE(RDMAC_OPT_GIVE_UP_MS, RDMAC_FOREVER, 1, INT32_MAX, true),
	RANGE(RDMAC_OPT_LINGER_MS, 5000, 1, INT32_MAX, true),
	RANGE(RDMAC_OPT_REDIAL, 0, 0, 1, false),
	RANGE(RDMAC_OPT_BACKLOG, 1024, 1, 65536, false),
	RANGE(RDMAC_OPT_SRQ_DEPTH, 0, 0, DEPTH_MAX, false),
	RANGE(RDMAC_OPT_ACK_TIMEOUT, PARAM_DEFAULT, 1, 31, false),
	RANGE(RDMAC_OPT_RETRY_COUNT, PARAM_DEFAULT, 0, 6, false),
	RANGE(RDMAC_OPT_RNR_RETRY, PARAM_DEFAULT, 0, 7, false),
	RANGE(RDMAC_OPT_RNR_TIMER, PARAM_DEFAULT, 0, 31, false),
	RANGE(RDMAC_OPT_MANAGED, 0, 0, 1, false),
	RANGE(RDMAC_OPT_MOVE, -1, 0, 1, false),
	RANGE(RDMAC_OPT_GUARANTEE, 0, 0, RDMAC_GUARANTEE_EXACT, false),
	RANGE(RDMAC_OPT_REPEAT_WRITES, 0, 0, 1, false),
	RANGE(RDMAC_OPT_LOSE_RESULTS, 0, 0, 1, false),
	RANGE(RDMAC_OPT_PLAIN, 0, 0, 1, false),
	RANGE(RDMAC_OPT_SEND_OPS, 0, 0, INT32_MAX, false),
	RANGE(RDMAC_OPT_COMP_VECTOR, 0, 0, INT32_MAX, false),
	RANGE(RDMAC_OPT_STALL_MS, RDMAC_FOREVER, 100, INT32_MAX, true),
#undef RANGE
};

_Static_assert(RDMAC_PRIVATE_DATA_MAX == PRIVATE_DATA_MAX, "the header and the wire must agree");

struct rdmac_options options_defaults(void)
{
	struct rdmac_options options = { 0 };

	for (size_t i = 0; i < OPTION_COUNT; i++)
		options.value[i] = ranges[i].initial;
	return options;
}

int rdmac_options_new(struct rdmac_options **options)
{
	struct rdmac_options *made;

	if (!options)
		return ERROR_NULL();
	made = malloc(sizeof(*made));
	if (!made)
		return error_cannot(-ENOMEM, "create options");
	*made = options_defaults();
	*options = made;
	return 0;
}

void rdmac_options_free(struct rdmac_options *options)
{
	free(options);
}

int rdmac_options_set(struct rdmac_options *options, enum rdmac_option option, int64_t value)
{
	if (!options)
		return ERROR_NULL();
	if ((unsigned int)option >= OPTION_COUNT || !ranges[option].name)
		return error_set(-ENOPROTOOPT, "librdmaclient %s has no option %d", RDMAD_VERSION,
				 option);
	if ((value < ranges[option].least || value > ranges[option].most) &&
	    !(value == RDMAC_FOREVER && ranges[option].may_be_forever))
		return error_set(-EINVAL, "%s must be from %d to %d%s, not %" PRId64,
				 ranges[option].name, ranges[option].least, ranges[option].most,
				 ranges[option].may_be_forever ? ", or RDMAC_FOREVER" : "", value);
	options->value[option] = value;
	return 0;
}

int rdmac_options_set_source(struct rdmac_options *options, const char *address)
{
	if (!options)
		return ERROR_NULL();
	if (address && !address_parse(&options->source, address))
		return error_set(-EINVAL, "the source \"%.64s\" is not an IP address", address);
	if (!address || !strcmp(address_format(&options->source).text, "0.0.0.0"))
		options->source = (struct address){ { 0 } };
	return 0;
}

static int set_device_name(char name[DEVICE_NAME_SIZE], const char *device)
{
	if (device && strlen(device) >= DEVICE_NAME_SIZE)
		return error_set(-EINVAL, "a device's name has at most %d bytes",
				 DEVICE_NAME_SIZE - 1);
	text_copy(name, DEVICE_NAME_SIZE, device ? device : "");
	return 0;
}

int rdmac_options_set_device(struct rdmac_options *options, const char *device)
{
	return options ? set_device_name(options->device, device) : ERROR_NULL();
}

int rdmac_options_set_preferred_device(struct rdmac_options *options, const char *device)
{
	return options ? set_device_name(options->preferred, device) : ERROR_NULL();
}

int private_data_set(struct private_data *data, const void *bytes, size_t size)
{
	if (size && !bytes)
		return error_set(-EINVAL, "private data has a size but is NULL");
	if (size > PRIVATE_DATA_MAX)
		return error_set(-EINVAL, "private data has at most %d bytes, not %zu",
				 PRIVATE_DATA_MAX, size);
	data->size = size;
	if (size)
		memcpy(data->bytes, bytes, size);
	return 0;
}

int rdmac_options_set_private_data(struct rdmac_options *options, const void *data, size_t size)
{
	return options ? private_data_set(&options->data, data, size) : ERROR_NULL();
}

int rdmac_options_set_domain(struct rdmac_options *options, struct rdmac_domain *domain)
{
	if (!options)
		return ERROR_NULL();
	options->domain = domain;
	return 0;
}

int rdmac_options_set_group(struct rdmac_options *options, struct rdmac_group *group)
{
	if (!options)
		return ERROR_NULL();
	options->group = group;
	return 0;
}

int options_hold(struct rdmac_options *copy, const struct rdmac_options *options,
		 struct rdmac *client)
{
	struct rdmac_options held = options ? *options : options_defaults();

	if (held.group && held.domain && held.domain != held.group->options.domain)
		return error_set(
			-EINVAL,
			"the options name a group and a domain, but the group is in another domain");
	if (held.preferred[0] && held.device[0])
		return error_set(
			-EINVAL,
			"the options have both a device and a preferred device: set only one");
	if (held.preferred[0] && held.value[RDMAC_OPT_PLAIN])
		return error_set(
			-EINVAL,
			"a plain connection cannot prefer a device: use rdmac_options_set_device()");
	if (held.value[RDMAC_OPT_MANAGED] && held.value[RDMAC_OPT_PLAIN])
		return error_set(
			-EINVAL,
			"a plain connection cannot be managed: managed mode needs this library at both ends");
	if (held.group)
		held.domain = held.group->options.domain;
	else if (!held.domain)
		held.domain = client->default_domain;
	if (held.domain->client != client)
		return error_set(-EINVAL, "the domain or group belongs to another client");
	held.domain->users++;
	if (held.group)
		held.group->users++;
	*copy = held;
	return 0;
}

void options_release(struct rdmac_options *copy)
{
	if (copy->domain)
		copy->domain->users--;
	if (copy->group)
		copy->group->users--;
	copy->domain = NULL;
	copy->group = NULL;
}

struct conn_params options_conn_params(const struct rdmac_options *options)
{
	const int32_t *value = options->value;
	struct conn_params params = {
		.give_up_ms = MAX(value[RDMAC_OPT_GIVE_UP_MS], 0),
		.mode = value[RDMAC_OPT_MANAGED] ? MODE_MANAGED : MODE_RAW,
		.moves = value[RDMAC_OPT_MOVE] < 0 ? value[RDMAC_OPT_MANAGED]
						   : value[RDMAC_OPT_MOVE],
		.traffic_class = MAX(value[RDMAC_OPT_TRAFFIC_CLASS], 0),
		.own_traffic_class = value[RDMAC_OPT_TRAFFIC_CLASS] >= 0,
		.ack_timeout = value[RDMAC_OPT_ACK_TIMEOUT],
		.retry_count = value[RDMAC_OPT_RETRY_COUNT],
		.rnr_retry = value[RDMAC_OPT_RNR_RETRY],
		.rnr_timer = value[RDMAC_OPT_RNR_TIMER],
		.plain = value[RDMAC_OPT_PLAIN],
		.source = options->source,
	};

	if (options->adopted)
		params.mode = MODE_ADOPTED;
	TEXT_COPY(params.device, options->device);
	TEXT_COPY(params.preferred, options->preferred);
	return params;
}

int64_t options_deadline(const struct rdmac_options *options, enum rdmac_option option)
{
	return options->value[option] < 0 ? NEVER : system_now() + options->value[option] * MSEC;
}

const char *options_name_refused(const struct ibv_qp_cap *cap, const struct device *device)
{
	uint32_t depth_max = MIN(device->depth_max, device->cq_size_max),
		 sges_max = device->sges_max;

	if (cap->max_send_wr > depth_max)
		return ranges[RDMAC_OPT_SEND_DEPTH].name;
	if (cap->max_recv_wr > depth_max)
		return ranges[RDMAC_OPT_RECV_DEPTH].name;
	if (cap->max_send_sge > sges_max)
		return ranges[RDMAC_OPT_SEND_SGE].name;
	if (cap->max_recv_sge > sges_max)
		return ranges[RDMAC_OPT_RECV_SGE].name;
	/* Verbs has no query for this limit, and an adapter's send queue may hold less than it
	 * says. */
	if (cap->max_inline_data)
		return "RDMAC_OPT_INLINE_SIZE, or else a depth";
	return "RDMAC_OPT_SEND_DEPTH or RDMAC_OPT_RECV_DEPTH";
}
