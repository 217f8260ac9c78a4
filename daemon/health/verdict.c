/* Finds each port's problem, and words the one line of rdmactl health. See verdict.h. */
#include "daemon/health/verdict.h"

#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>

#include "daemon/io/rdma/port_scan.h"
#include "lib/base/quantity.h"

#define PROBLEMS_IN_LINE 3

struct judgement {
	const struct health_facts *facts;
	const struct health_settings *settings;
	json_object *problems, *ports;
	unsigned int problem_count, working, elsewhere;
	char line[PROBLEMS_IN_LINE * 256];
};

/* `device` may be NULL, and `number` 0. The text follows the port's name, if there is one. */
PRINTF_LIKE(5, 6)
static void add_problem(struct judgement *j, const char *id, const char *device,
			unsigned int number, const char *format, ...)
{
	json_object *problem = j->problems ? json_add_object(j->problems, NULL) : NULL;
	char name[DEVICE_NAME_SIZE] = "", message[240] = "";
	va_list arguments;

	TEXT_COPY(name, device ? device : "");
	text_make_printable(name);
	if (number)
		TEXT_APPEND(message, "%s:%u ", name, number);
	else if (device)
		TEXT_APPEND(message, "%s ", name);
	va_start(arguments, format);
	vsnprintf(message + strlen(message), sizeof(message) - strlen(message), format, arguments);
	va_end(arguments);
	if (j->problem_count++ < PROBLEMS_IN_LINE)
		TEXT_APPEND(j->line, "%s%s", j->line[0] ? "; " : "unfit: ", message);
	if (!problem)
		return;
	json_add_text(problem, "problem", id);
	json_add_text(problem, "device", name);
	json_add_number_if(problem, "port", number, number);
	json_add_text(problem, "message", message);
}

const struct expected_port *verdict_find_expected(const struct config *config, const char *device,
						  unsigned int number)
{
	for (uint32_t i = config->health.port_count; i-- > 0;)
		if (port_scan_matches(config->health.ports[i].pattern, device, number))
			return &config->health.ports[i];
	return NULL;
}

static bool is_wanted(const struct config *config, const char *device, unsigned int number)
{
	return config->health.port_count ? verdict_find_expected(config, device, number) != NULL
					 : port_scan_uses_port(config, device, number);
}

static uint32_t configured_speed(const struct config *config, const struct port *port)
{
	const struct expected_port *entry =
		verdict_find_expected(config, port->device, port->number);

	return entry && entry->speed ? entry->speed : config->health.speed;
}

static const char *why_down(const struct port *port)
{
	return port->infiniband && (port->state == IBV_PORT_INIT || port->state == IBV_PORT_ARMED)
		       ? ": it has a link, but no subnet manager has activated it"
		       : "";
}

/* The kernel gives an active-backup bond's GIDs only to the member that is active. */
static bool is_backup(const struct health_facts *facts, const struct port_sample *sample)
{
	if (!sample->bond || !sample->port.up || sample->addressed)
		return false;
	for (unsigned int i = 0; i < facts->sample_count; i++)
		if (facts->samples[i].bond == sample->bond && port_sample_works(&facts->samples[i]))
			return true;
	return false;
}

static void judge_port(struct judgement *j, const struct port_sample *sample)
{
	static const struct port_record no_record = { .up = true };
	const struct port_record *record = sample->record ? sample->record : &no_record;
	const struct port *port = &sample->port;
	uint32_t configured = configured_speed(j->facts->config, port);
	uint32_t expected = configured ? configured : record->best_speed;
	unsigned int downs =
		port_record_count_downs(record, j->facts->now - j->settings->flap_window);
	json_object *object = j->ports ? json_add_object(j->ports, NULL) : NULL;
	bool backup = is_backup(j->facts, sample);
	char name[DEVICE_NAME_SIZE];

	/* The record hears of a link-down before the next scan does. */
	if (!port->up || !record->up)
		add_problem(j, "down", port->device, port->number, "is down%s", why_down(port));
	else if (!sample->addressed && !backup && (!port->infiniband || record->had_address))
		add_problem(j, "no_address", port->device, port->number,
			    "has no usable IP address");
	/* A backup's speed is not read from the interface, as the expected one was. */
	else if (!backup && port->speed && port->speed < expected)
		add_problem(j, "slow", port->device, port->number,
			    "runs at %g Gb/s, but %s %g Gb/s", port->speed / 1e3,
			    configured ? "the configuration expects" : "it has run at",
			    expected / 1e3);
	else if (j->settings->flaps && downs >= j->settings->flaps)
		add_problem(j, "flapping", port->device, port->number,
			    "is flapping: it went down %s%u time%s in the last %s",
			    downs == FLAPS_MAX ? "at least " : "", downs, downs == 1 ? "" : "s",
			    quantity_format(QUANTITY_DURATION, j->settings->flap_window).text);
	if (!object)
		return;
	TEXT_COPY(name, port->device);
	text_make_printable(name);
	json_add_text(object, "device", name);
	json_add_number(object, "port", port->number);
	json_add_number_if(object, "speed_mbps", port->speed, port->speed);
	json_add_number_if(object, "expected_speed_mbps", expected, expected);
	json_add_number(object, "link_downs", downs);
}

static bool any_sample_matches(const struct health_facts *facts, const char *pattern)
{
	for (unsigned int i = 0; i < facts->sample_count; i++)
		if (port_scan_matches(pattern, facts->samples[i].port.device,
				      facts->samples[i].port.number))
			return true;
	return false;
}

/* A plain name in the configuration is satisfied by any adapter, so only a pattern needs records.
 */
static bool is_missed(const struct health_facts *facts, const struct port_record *record)
{
	const struct expected_port *entry =
		verdict_find_expected(facts->config, record->device, record->number);

	return !record->present && is_wanted(facts->config, record->device, record->number) &&
	       (!entry ||
		(strpbrk(entry->pattern, "*?[") && any_sample_matches(facts, entry->pattern)));
}

static void find_missing(struct judgement *j)
{
	const struct health_facts *facts = j->facts;

	for (unsigned int i = 0; i < facts->history->count; i++) {
		const struct port_record *record = &facts->history->records[i];

		if (!is_missed(facts, record))
			continue;
		if (any_sample_matches(facts, record->device))
			add_problem(j, "missing", record->device, record->number,
				    "with the GUID %016" PRIx64
				    " is missing, and another device has its name",
				    record->guid);
		else
			add_problem(j, "missing", record->device, record->number, "is missing");
	}
	for (uint32_t i = 0; i < j->settings->port_count; i++)
		if (!any_sample_matches(facts, j->settings->ports[i].pattern))
			add_problem(j, "missing", j->settings->ports[i].pattern, 0,
				    "is missing, but the configuration expects it");
}

static void judge_node(struct judgement *j)
{
	int refusal = j->facts->config->keyring.refusal;

	/* Another problem already explains why there are too few. */
	if (!j->problem_count && j->working + j->elsewhere < j->settings->min_ports) {
		if (j->working || j->elsewhere)
			add_problem(j, "too_few", NULL, 0,
				    "%u RDMA port%s up, but the configuration expects %u",
				    j->working, j->working == 1 ? " is" : "s are",
				    j->settings->min_ports);
		else
			add_problem(j, "too_few", NULL, 0, "no RDMA port is up and usable");
	}
	if (refusal)
		add_problem(j, "refusing_peers", NULL, 0, "%s",
			    fault_describe(&FAULT_REFUSAL(refusal)).text);
}

bool verdict_give(const struct health_facts *facts, json_object *reply)
{
	struct judgement j = { facts, &facts->config->health, .problem_count = 0 };

	if (reply) {
		j.problems = json_add_array(reply, "problems");
		j.ports = json_add_array(reply, "ports");
	}
	find_missing(&j);
	for (unsigned int i = 0; i < facts->sample_count; i++) {
		const struct port_sample *sample = &facts->samples[i];
		bool works = port_sample_works(sample) || is_backup(facts, sample);

		if (!is_wanted(facts->config, sample->port.device, sample->port.number))
			continue;
		j.working += works;
		if (sample->elsewhere)
			j.elsewhere++;
		else if (works || sample->record || j.settings->port_count)
			judge_port(&j, sample);
	}
	judge_node(&j);
	if (j.problem_count > PROBLEMS_IN_LINE)
		TEXT_APPEND(j.line, "; and %u more", j.problem_count - PROBLEMS_IN_LINE);
	if (!j.problem_count)
		TEXT_APPEND(j.line, "fit: %u RDMA port%s up", j.working,
			    j.working == 1 ? " is" : "s are");
	if (!j.problem_count && j.elsewhere)
		TEXT_APPEND(j.line, ", and %u %s in another network namespace", j.elsewhere,
			    j.elsewhere == 1 ? "is" : "are");
	if (reply) {
		json_add_bool(reply, "fit", !j.problem_count);
		json_add_text(reply, "message", j.line);
	}
	return !j.problem_count;
}
