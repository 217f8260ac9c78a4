/* The words for each way in which a host's daemon can fail to take part. */
#include "lib/doctor/cluster/judge.h"

struct contact_words cluster_contact_words(enum contact contact)
{
	static const struct contact_words words[] = {
		[CONTACT_UNKNOWN_HOST] = { "its name gives no address to dial",
					   "Correct the name in the list, or give an address." },
		[CONTACT_UNANSWERED] = { "nothing answers on its TCP port 918",
					 "Check that the host is up, and that no firewall blocks "
					 "that port." },
		[CONTACT_NO_DAEMON] = { "rdmad is not running there", "Start rdmad on that host." },
		[CONTACT_NOT_ALLOWED] = { "its rdmad does not allow the caller's address",
					  "Add the address to [access] allow in its rdmad.conf, and "
					  "reload it." },
		[CONTACT_INCOMPATIBLE] = { "its rdmad is too old to take orders",
					   "Upgrade rdmad on that host. Until then it is checked "
					   "only when a newer daemon in the list examines it." },
		[CONTACT_BUSY] = { "its rdmad is busy with other doctor runs",
				   "Wait for those to end, and run doctor again." },
		[CONTACT_BROKEN] = { "the exchange with its rdmad failed",
				     "Check that rdmad runs there and is not stopped, and read its "
				     "log." },
		[CONTACT_REFUSED] = { "the request was refused",
				      "Correct the setting that is named, and reload rdmad on that "
				      "host." },
	};

	return words[contact].text ? words[contact] : words[CONTACT_BROKEN];
}
