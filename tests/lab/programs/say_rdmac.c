/* The part of say.h that needs librdmaclient. */
#include "say.h"

void say_event(const struct rdmac_event *event)
{
	static const char *const names[] = {
		"other", "up", "down", "closed", "stalled", "resumed"
	};
	enum rdmac_event_type type = rdmac_event_type(event);
	unsigned int flags = rdmac_event_flags(event);

	say(names[type <= RDMAC_EVENT_RESUMED ? type : 0],
	    "\"generation\": %u, \"remote\": %d, \"new_peer\": %d, \"new_pd\": %d, \"status\": %d, \"error\": %d, "
	    "\"reason\": %s, \"cause\": %s, \"text\": %s",
	    rdmac_event_generation(event), !!(flags & RDMAC_EVENT_REMOTE),
	    !!(flags & RDMAC_EVENT_NEW_PEER), !!(flags & RDMAC_EVENT_NEW_PD),
	    rdmac_event_status(event), rdmac_event_error(event),
	    quote(rdmac_event_reason(event)).text, quote(rdmac_event_cause(event)).text,
	    quote(rdmac_event_text(event)).text);
}

int must(int result)
{
	if (result < 0)
		die(rdmac_last_error());
	return result;
}
