/*
 * Gives the core this host's name and machine id. It polls, because either may be set only after
 * the daemon has started. libsystemd caches the machine id only once it has read a valid one.
 */
#include <string.h>
#include <sys/utsname.h>
#include <systemd/sd-id128.h>

#include "daemon/core/path/peer.h"
#include "daemon/daemon.h"

#define POLL_INTERVAL (1 * SECOND)
/* The machine id is confidential, so peers get a hash of it with this key. Never change the key. */
#define APPLICATION_ID SD_ID128_MAKE(6f, 1d, 83, c2, 5a, 97, 4e, 0b, b4, 38, e1, 7c, 29, d6, 50, af)

static void on_poll(void *owner)
{
	struct daemon *daemon = owner;
	struct core *core = daemon->core;
	struct utsname host;
	sd_id128_t machine;

	timer_start(&daemon->hostname_poll, POLL_INTERVAL);
	if (!id_is_set(&core->machine) &&
	    sd_id128_get_machine_app_specific(APPLICATION_ID, &machine) >= 0)
		memcpy(core->machine.bytes, machine.bytes, sizeof(core->machine.bytes));
	if (!uname(&host))
		peers_set_own_name(core, host.nodename);
}

int hostname_start(struct daemon *daemon)
{
	timer_init(&daemon->hostname_poll, &daemon->core->timers, on_poll, daemon);
	on_poll(daemon);
	return 0;
}
