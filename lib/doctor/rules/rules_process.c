/* The rule on the memlock limit, which a program inherits from the shell that ran doctor. */
#include <inttypes.h>

#include "lib/doctor/rules/rules.h"

#define MIB (UINT64_C(1) << 20)
/* The default of Linux and systemd. It is enough for small programs, so it is not a fault. */
#define MEMLOCK_USUAL (8 * MIB)
#define MEMLOCK_AMPLE (1024 * MIB)

void check_process(const struct host_view *host, struct findings *findings)
{
	const struct facts *facts = host->facts;
	bool low = facts->memlock < MEMLOCK_USUAL, exempt = facts->memlock_exempt;
	struct finding finding;

	if (!facts->port_count || facts->memlock >= MEMLOCK_AMPLE || (exempt && !low))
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
