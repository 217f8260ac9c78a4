/*
 * Rules on what a program inherits from the shell that ran doctor: the memlock limit, and variables
 * that fix a GID index.
 */
#include <inttypes.h>

#include "lib/doctor/rules/rules.h"

#define MIB (UINT64_C(1) << 20)
/* The default of Linux and systemd. It is enough for small programs, so it is not a fault. */
#define MEMLOCK_USUAL (8 * MIB)
#define MEMLOCK_AMPLE (1024 * MIB)

static void check_memlock(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;
	bool low = facts->memlock < MEMLOCK_USUAL, exempt = facts->memlock_exempt;
	struct finding finding;

	if (facts->memlock >= MEMLOCK_AMPLE || (exempt && !low))
		return;
	finding = finding_new(
		CAUSE_MEMLOCK, low && !exempt ? SEVERITY_WARNING : SEVERITY_INFO, host->label,
		"locked memory is limited to %" PRIu64 " KiB for uid %u; registering "
		"more fails%s",
		facts->memlock / 1024, facts->uid,
		exempt ? " in programs that lack CAP_IPC_LOCK, which this one has" : "");
	if (facts->parent_pid > 1)
		finding_set_command(&finding, "prlimit --memlock=unlimited --pid %u",
				    facts->parent_pid);
	findings_add(findings, finding,
		     "To raise it for every new program: memlock in "
		     "/etc/security/limits.conf, LimitMEMLOCK=infinity in a systemd unit, or "
		     "--ulimit memlock=-1 for Docker.");
}

static void check_gid_setting(const struct host_view *host, const struct fact_setting *setting,
			      struct findings *findings)
{
	const struct endpoint *example = NULL;

	for (const struct endpoint *end = host->ends; end < host->ends + host->end_count; end++) {
		if (endpoint_gid(end)->index == setting->index)
			return;
		if (!example && end->port->transport == TRANSPORT_ROCE)
			example = end;
	}
	if (!example || host->too_many_ends)
		return;
	findings_add(
		findings,
		finding_new(CAUSE_WRONG_GID, SEVERITY_WARNING, host->label,
			    "%s is %u, which on no port is the best GID of an IP address; on %s, "
			    "%s has index %u",
			    setting->name, setting->index, port_name(example->port).text,
			    address_format(&example->address->address).text,
			    endpoint_gid(example)->index),
		"Set the variable to that index, or unset it so that the program chooses.");
}

void check_process(const struct host_view *host, struct findings *findings)
{
	if (host->facts->port_count)
		check_memlock(host, findings);
	for (size_t i = 0; i < host->facts->setting_count; i++)
		check_gid_setting(host, &host->facts->settings[i], findings);
}
