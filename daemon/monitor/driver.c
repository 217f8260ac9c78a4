/* Reads each port's hw_counters folder in sysfs. */
#include "daemon/monitor/driver.h"

#include <fcntl.h>

#include "daemon/monitor/family.h"
#include "lib/doctor/facts/counters.h"
#include "lib/doctor/facts/files.h"

/* Each driver names its counters differently, so alert rules select them by this label. */
static const char *const kind_names[COUNTER_UNKNOWN + 1] = {
	[COUNTER_TIMEOUT] = "timeout",
	[COUNTER_SEQUENCE] = "sequence",
	[COUNTER_NOT_READY] = "not_ready",
};

static void add_port(struct family family, const struct port *port)
{
	int folder = folder_open(AT_FDCWD, "/sys/class/infiniband/%s/ports/%u/hw_counters",
				 port->device, port->number);
	struct listing listing = folder_list(folder, ".");
	char number[4];

	snprintf(number, sizeof(number), "%u", port->number);
	for (size_t i = 0; i < listing.count; i++) {
		const char *name = listing.entries[i]->d_name;
		const char *kind = kind_names[counter_kind_of(name)];
		uint64_t value;

		if (kind && line_number(file_line(folder, "%s", name), &value))
			family_sample(family, "",
				      LABELS("device", port->device, "port", number, "kind", kind,
					     "counter", name),
				      value);
	}
	listing_free(&listing);
	folder_close(folder);
}

void driver_add_counters(json_object *families, const struct inventory *inventory)
{
	struct family family = family_add(
		families, "rdmad_driver_retries_total", "counter",
		"The driver's counts of retries and their causes, for all QPs of the port.");

	for (unsigned int i = 0; i < inventory->port_count; i++)
		add_port(family, &inventory->ports[i]);
}
