/* Resolves names with getaddrinfo_a(), under one deadline for all of them. */
#include "cli/doctor/host_lookup.h"

#include <netdb.h>
#include <stdlib.h>

#include "cli/output.h"
#include "lib/base/system.h"

#define LOOKUP_TIME (10 * SECOND)

static void take_addresses(struct host_addresses *host, struct addrinfo *found)
{
	for (struct addrinfo *next = found; next && host->count < HOST_ADDRESSES_MAX;
	     next = next->ai_next)
		host->count += address_from_socket(&host->all[host->count], next->ai_addr) &&
			       address_is_set(&host->all[host->count]) &&
			       !address_is_link_local(&host->all[host->count]);
	host->problem = "it is unspecified or link-local";
	freeaddrinfo(found);
}

static int await(struct gaicb *lookup, usec_t deadline)
{
	usec_t left;

	while (gai_error(lookup) == EAI_INPROGRESS && (left = deadline - system_now()) > 0)
		gai_suspend(&(const struct gaicb *){ lookup }, 1,
			    &(struct timespec){ left / SECOND, left % SECOND * 1000 });
	return gai_error(lookup);
}

struct host_addresses *host_addresses_look_up(const struct host_list *list)
{
	static const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	/* A lookup that outlasts the deadline still writes to its entry, so these are never freed.
	 */
	static struct gaicb lookups[HOST_LIST_MAX];
	struct host_addresses *hosts = calloc(list->count, sizeof(*hosts));
	usec_t deadline = system_now() + LOOKUP_TIME;

	require_memory(hosts);
	for (size_t i = 0; i < list->count; i++) {
		lookups[i] = (struct gaicb){ .ar_name = list->names[i], .ar_request = &hints };
		require_memory(
			!getaddrinfo_a(GAI_NOWAIT, &(struct gaicb *){ &lookups[i] }, 1, NULL));
	}
	for (size_t i = 0; i < list->count; i++) {
		int error = await(&lookups[i], deadline);

		if (!error)
			take_addresses(&hosts[i], lookups[i].ar_result);
		else if (error == EAI_INPROGRESS)
			hosts[i].problem = "the lookup did not end in time";
		else
			hosts[i].problem = gai_strerror(error);
	}
	return hosts;
}
