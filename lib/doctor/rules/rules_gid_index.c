/*
 * Rules on the variables that fix a GID index, such as NCCL_IB_GID_INDEX. One number then serves
 * every port that the program uses, and a launcher passes it to every host. On each of those ports
 * it must be the GID of an address that reaches the other host.
 */
#include <stdlib.h>
#include <string.h>

#include "lib/doctor/rules/rails.h"

#define GID_ADVICE                                                                                 \
	"Unset the variable so that the program chooses, or give each host its own index. To "     \
	"make the indexes equal again, remove the interface's addresses and add them in one order."

static bool entry_names(const char *entry, bool exact, const struct fact_port *port)
{
	size_t length = strcspn(entry, ":,");

	return length && !strncmp(entry, port->device, length) &&
	       (!exact || !port->device[length]) &&
	       (entry[length] != ':' || strtoul(entry + length + 1, NULL, 10) == port->number);
}

/* The names of NCCL and NVSHMEM are prefixes, unless the list begins with "=". */
static bool selects(const struct fact_setting *setting, const struct fact_port *port)
{
	const char *list = setting->devices;
	bool whole_names =
		strncmp(setting->name, "NCCL", 4) != 0 && strncmp(setting->name, "NVSHMEM", 7) != 0;
	bool excludes = list[0] == '^', exact = list[excludes] == '=';

	if (!list[0] || !strcmp(list, "all"))
		return true;
	for (list += excludes + exact; *list; list += strcspn(list, ","), list += *list == ',')
		if (entry_names(list, exact || whole_names, port))
			return !excludes;
	return excludes;
}

/* Returns the port's endpoint whose best GID has that index, or NULL. */
static const struct endpoint *end_at_index(const struct host_view *host,
					   const struct fact_port *port, uint32_t index)
{
	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++)
		if (end->port == port && endpoint_gid(end)->index == index)
			return end;
	return NULL;
}

static struct short_text describe_entry(const struct fact_port *port, uint32_t index)
{
	struct short_text entry = { "no address" };

	for (const struct fact_gid *gid = port->gids; gid < port->gids + port->gid_count; gid++)
		if (gid->index == index) {
			entry.text[0] = '\0';
			TEXT_APPEND(entry.text, "%s%s%s",
				    address_is_link_local(&gid->address) ? "the link-local " : "",
				    address_format(&gid->address).text,
				    gid->v2 ? "" : " for RoCE v1");
		}
	return entry;
}

static void report(const struct host_view *host, const struct fact_setting *setting,
		   const struct endpoint *right, const char *peer, struct findings *findings)
{
	findings_add(findings,
		     finding_new(CAUSE_WRONG_GID, SEVERITY_WARNING, host->label,
				 "%s is %u, where %s on %s has %s; %s%s%s%s has index %u",
				 setting->name, setting->index, port_name(right->port).text,
				 host->label, describe_entry(right->port, setting->index).text,
				 address_format(&right->address->address).text,
				 peer ? ", which reaches " : "", peer ? peer : "", peer ? "," : "",
				 endpoint_gid(right)->index),
		     GID_ADVICE);
}

static bool is_in_subnet_of(const struct endpoint *end, const struct address *address)
{
	return end && address_in_subnet(address, &end->address->address, end->address->prefix);
}

/* `run`, which may be NULL, gives the only address that is known of the other host. */
static void check_alone(const struct host_view *host, const struct fact_setting *setting,
			const struct probe_run *run, struct findings *findings)
{
	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++) {
		const struct endpoint *fixed = end_at_index(host, end->port, setting->index);
		bool leads_there = run && end->address && is_in_subnet_of(end, &run->address);

		if (end->port->transport != TRANSPORT_ROCE || !selects(setting, end->port) ||
		    (!leads_there && host_view_is_front_end(host, end->port)))
			continue;
		if (!fixed || (leads_there && !is_in_subnet_of(fixed, &run->address))) {
			report(host, setting, end, leads_there ? run->host : NULL, findings);
			return;
		}
	}
}

/* The environment of a probed host is its daemon's, so that of the first host stands for it. */
static const struct fact_setting *setting_at(const struct diagnosis *diagnosis, int side,
					     const char *name)
{
	const struct facts *facts = diagnosis->hosts[diagnosis->run ? 0 : side].facts;

	for (size_t i = 0; i < facts->setting_count; i++)
		if (!strcmp(facts->settings[i].name, name))
			return &facts->settings[i];
	return NULL;
}

static bool reach_each_other(const struct diagnosis *diagnosis,
			     const struct endpoint *const ends[2])
{
	const struct host_view *hosts = diagnosis->hosts;
	struct pairing pairing;

	return ends[0] && ends[1] &&
	       pairing_init(&pairing, &diagnosis->layout, ends[0] - hosts[0].ends,
			    ends[1] - hosts[1].ends, diagnosis->run) &&
	       (pairing.result ? pair_passes(pairing.result) : !pairing.unrouted);
}

/* Whether the index that the variable fixes at `side` keeps the rail from working. */
static bool breaks_rail(const struct diagnosis *diagnosis, const struct pairing *rail, int side,
			const struct fact_setting *setting)
{
	const struct fact_setting *theirs = setting_at(diagnosis, !side, setting->name);
	const struct endpoint *ends[2] = { rail->ends[0], rail->ends[1] };

	if (!pairing_is_roce(rail) || !selects(setting, ends[side]->port) ||
	    setting->index == rail->gids[side]->index)
		return false;
	ends[side] = end_at_index(rail->hosts[side], ends[side]->port, setting->index);
	if (theirs)
		ends[!side] = end_at_index(rail->hosts[!side], ends[!side]->port, theirs->index);
	return !reach_each_other(diagnosis, ends);
}

static void check_rails(struct diagnosis *diagnosis, int side, const struct fact_setting *setting)
{
	for (size_t i = 0; i < diagnosis->pairing_count; i++) {
		const struct pairing *rail = &diagnosis->pairings[i];

		if ((diagnosis->is_rail[i] || setting->devices[0]) &&
		    breaks_rail(diagnosis, rail, side, setting)) {
			report(rail->hosts[side], setting, rail->ends[side],
			       rail->hosts[!side]->label, &diagnosis->findings);
			return;
		}
	}
}

void check_gid_indexes(struct diagnosis *diagnosis)
{
	bool paired = diagnosis->host_count == 2 && diagnosis->pairing_count;

	for (int side = 0; side < (int)diagnosis->host_count; side++) {
		const struct host_view *host = &diagnosis->hosts[side];
		const struct facts *facts = diagnosis->hosts[diagnosis->run ? 0 : side].facts;

		for (size_t i = 0; i < facts->setting_count && !host->too_many_ends; i++)
			if (paired)
				check_rails(diagnosis, side, &facts->settings[i]);
			else
				check_alone(host, &facts->settings[i], side ? NULL : diagnosis->run,
					    &diagnosis->findings);
	}
}
