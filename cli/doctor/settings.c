/*
 * Builds the settings that perftest, NCCL and UCX need, for one pair of ports or for all the rails.
 * Users paste them into a shell, so a device's name is checked as in a fix.
 */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cli/doctor/render.h"

enum {
	GID_INDEX,
	TRAFFIC_CLASS,
	SERVICE_LEVEL,
	PATH_MTU,
	SETTING_COUNT
};

/* What comes before each setting's value, or NULL if the program has no such setting. */
static const struct program {
	const char *key, *devices, *settings[SETTING_COUNT];
} perftest = { "perftest", NULL, { "-x ", "--tclass=", "-S ", "-m " } },
  nccl = { "nccl", "NCCL_IB_HCA==", { "NCCL_IB_GID_INDEX=", "NCCL_IB_TC=", "NCCL_IB_SL=", NULL } },
  ucx = { "ucx",
	  "UCX_NET_DEVICES=",
	  { "UCX_IB_GID_INDEX=", "UCX_IB_TRAFFIC_CLASS=", "UCX_IB_SL=", "UCX_IB_PATH_MTU=" } };

/* One host's ends of the pairs that are used together. */
struct selection {
	const struct pairing *pairings[ENDPOINTS_MAX];
	size_t count;
	int side;
};

struct command_line {
	char text[ENDPOINTS_MAX * (FACTS_NAME_SIZE + 8) + 256];
};

PRINTF_LIKE(2, 3) static void append(struct command_line *line, const char *format, ...)
{
	size_t used = strlen(line->text);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line->text + used, sizeof(line->text) - used, format, arguments);
	va_end(arguments);
}

static struct optional_number unless_zero(uint32_t value)
{
	return (struct optional_number){ value != 0, value };
}

static struct optional_number value_of(const struct pairing *pairing, int side, int setting)
{
	const struct probe_result *probe =
		pairing->result ? direction_probe(&pairing->result->directions[side]) : NULL;

	switch (setting) {
	case GID_INDEX:
		return (struct optional_number){ pairing_is_roce(pairing),
						 pairing->gids[side]->index };
	case TRAFFIC_CLASS:
		return unless_zero(probe && probe->traffic_class.known
					   ? probe->traffic_class.value
					   : pairing->ends[side]->port->traffic_class.value);
	case SERVICE_LEVEL:
		return unless_zero(probe ? probe->service_level : 0);
	default:
		return unless_zero(pairing_mtu(pairing));
	}
}

/* One value serves all ports. If they differ the program must choose, but the smallest MTU works.
 */
static struct optional_number common_value(const struct selection *selection, int setting)
{
	struct optional_number common = value_of(selection->pairings[0], selection->side, setting);

	for (size_t i = 1; i < selection->count; i++) {
		struct optional_number own =
			value_of(selection->pairings[i], selection->side, setting);

		common.known &= own.known && (setting == PATH_MTU || own.value == common.value);
		common.value = MIN(common.value, own.value);
	}
	return common;
}

static void add_program(json_object *object, const struct program *program,
			const struct selection *selection, const char *last)
{
	struct command_line line = { "" };

	for (size_t i = 0; i < selection->count; i++) {
		const struct fact_port *port = selection->pairings[i]->ends[selection->side]->port;
		const char *device = is_shell_safe(port->device) ? port->device : "DEVICE";

		if (program->devices)
			append(&line, "%s%s:%u", i ? "," : program->devices, device, port->number);
		else
			append(&line, "-d %s -i %u", device, port->number);
	}
	for (int setting = 0; setting < SETTING_COUNT; setting++) {
		struct optional_number value = common_value(selection, setting);

		if (value.known && program->settings[setting])
			append(&line, " %s%u", program->settings[setting], value.value);
	}
	append(&line, "%s", last);
	json_add_text(object, program->key, line.text);
}

void settings_of_end_to_json(json_object *end, const struct pairing *pairing, int side)
{
	const struct selection selection = { { pairing }, 1, side };

	add_program(end, &perftest, &selection, "");
	add_program(end, &nccl, &selection, "");
	add_program(end, &ucx, &selection, "");
}

void settings_to_json(json_object *list, const struct diagnosis *diagnosis)
{
	struct selection rails = { .count = 0 };

	for (size_t i = 0; i < diagnosis->pairing_count; i++)
		if (diagnosis->is_rail[i])
			rails.pairings[rails.count++] = &diagnosis->pairings[i];
	for (; rails.count && rails.side < 2; rails.side++) {
		json_object *object = json_add_object(list, NULL);

		json_add_text(object, "host", diagnosis->hosts[rails.side].label);
		json_add_number(object, "rails", rails.count);
		add_program(object, &nccl, &rails,
			    diagnosis->crossing == CROSSING_FAILS ? " NCCL_CROSS_NIC=0" : "");
		add_program(object, &ucx, &rails, "");
	}
}
