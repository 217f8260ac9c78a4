/* Remembers the latest refusals that were logged. See refusal_log.h. */
#include "daemon/io/refusal_log.h"

#include "daemon/log/log.h"
#include "lib/base/system.h"

#define REPEAT_INTERVAL (60 * SECOND)
#define REMEMBERED 64

static const struct log_kind refused = { "peer.refused", LOG_WARNING,
					 "1155300fc2544a42ab646d29ecf7319d" };

static struct logged {
	struct address remote;
	struct fault fault;
	usec_t until;
} latest[REMEMBERED];
static unsigned int next;

void refusal_log(const struct address *remote, struct fault fault)
{
	if (!fault_is_refusal(&fault))
		return;
	for (const struct logged *each = latest; each < latest + REMEMBERED; each++)
		if (address_equal(&each->remote, remote) && each->fault.code == fault.code &&
		    each->fault.remote == fault.remote && system_now() < each->until)
			return;
	latest[next++ % REMEMBERED] =
		(struct logged){ *remote, fault, system_now() + REPEAT_INTERVAL };
	log_as(&refused, "cannot talk to the daemon at %s: %s", address_format(remote).text,
	       fault_describe(&fault).text);
}
