/* Samples the ports after each scan, and reads and writes ports.json. See health.h. */
#include "daemon/health/health.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/health/history_file.h"
#include "daemon/health/verdict.h"
#include "daemon/io/blocking_call.h"
#include "daemon/io/rdma/devices.h"
#include "daemon/io/rdma/port_interface.h"
#include "daemon/log/log.h"

#define FILE_SIZE_MAX (1 << 20)
/* A port that flaps fast causes one write in this time. */
#define SAVE_SPACING (1 * SECOND)
#define SAVE_RETRY_DELAY (60 * SECOND)

struct health {
	struct daemon *daemon;
	struct port_history history;
	struct port_sample *samples;
	unsigned int sample_count;

	char path[PATH_MAX];
	bool unsaved;
	struct timer pause; /* after a write */
	struct blocking_call call;
	/* Only the thread may touch these while `text` is set. */
	char *text;
	int error;
};

static void write_file(struct blocking_call *call)
{
	struct health *health = owner_of(call, struct health, call);
	char temporary[PATH_MAX + sizeof(".new")];
	int fd;

	snprintf(temporary, sizeof(temporary), "%s.new", health->path);
	fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0644);
	health->error = 0;
	if (fd < 0 || dprintf(fd, "%s\n", health->text) < 0 || fsync(fd) ||
	    rename(temporary, health->path))
		health->error = -errno;
	if (fd >= 0)
		close(fd);
}

static void end_save(struct blocking_call *call)
{
	struct health *health = owner_of(call, struct health, call);

	free(health->text);
	health->text = NULL;
	if (health->error) {
		log_error(health->error, "cannot write %s", health->path);
		health->unsaved = true;
	}
	timer_start(&health->pause, health->error ? SAVE_RETRY_DELAY : SAVE_SPACING);
}

static bool begin_save(struct health *health)
{
	const struct core *core = health->daemon->core;

	if (!health->unsaved || health->text)
		return false;
	health->text = history_format(&health->history, &core->machine, &core->boot);
	health->unsaved = !health->text;
	return health->text;
}

static void save_in_background(void *owner)
{
	struct health *health = owner;
	int error;

	if (timer_running(&health->pause) || !begin_save(health))
		return;
	error = blocking_call_start(health->daemon, &health->call);
	if (error) {
		health->error = error;
		end_save(&health->call);
	}
}

static bool has_usable_address(const struct inventory *inventory, const struct port *port)
{
	for (unsigned int i = 0; port->has_address && i < inventory->address_count; i++) {
		const struct rail *rail = &inventory->addresses[i].rail;

		if (rail->up && rail->port == port->number && !strcmp(rail->device, port->device))
			return true;
	}
	return false;
}

/* Whether the verdict may depend on it. Its record, if any, is not matched with it yet. */
static bool may_count(const struct health *health, const struct port *port)
{
	for (unsigned int i = 0; i < health->history.count; i++)
		if (health->history.records[i].number == port->number &&
		    !strcmp(health->history.records[i].device, port->device))
			return true;
	return verdict_find_expected(health->daemon->config, port->device, port->number);
}

/* A port that has no address may be a bond's backup, or in a pod. */
static void find_interfaces(struct health *health)
{
	struct port_sample *end = health->samples + health->sample_count;
	bool any_bond = false;

	for (struct port_sample *sample = health->samples; sample < end; sample++)
		if (!sample->port.infiniband && !sample->addressed &&
		    may_count(health, &sample->port)) {
			struct port_interface interface = port_interface_find(&sample->port);

			sample->elsewhere = interface.elsewhere;
			sample->bond = interface.bond;
			any_bond |= interface.bond != 0;
		}
	for (struct port_sample *sample = health->samples; any_bond && sample < end; sample++)
		if (!sample->port.infiniband && sample->addressed)
			sample->bond = port_interface_find(&sample->port).bond;
}

static void take_samples(struct health *health)
{
	struct daemon *daemon = health->daemon;
	const struct inventory *inventory = &daemon->core->inventory;
	struct port_sample *samples =
		reallocarray(health->samples, inventory->port_count + 1, sizeof(*samples));

	if (!samples)
		return;
	health->samples = samples;
	health->sample_count = inventory->port_count;
	for (unsigned int i = 0; i < inventory->port_count; i++) {
		const struct port *port = &inventory->ports[i];
		const struct device *device = devices_find(daemon, port->device);

		samples[i] = (struct port_sample){
			.port = *port,
			.guid = device ? device->guid : 0,
			.addressed = has_usable_address(inventory, port),
			.transient =
				device && device->virtual_function &&
				!verdict_find_expected(daemon->config, port->device, port->number),
		};
	}
	find_interfaces(health);
	health->unsaved |=
		history_observe(&health->history, samples, health->sample_count, system_now());
}

void health_observe(struct daemon *daemon)
{
	if (!daemon->health)
		return;
	take_samples(daemon->health);
	save_in_background(daemon->health);
}

void health_port_went_down(struct daemon *daemon, const char *device, unsigned int number)
{
	struct health *health = daemon->health;

	for (unsigned int i = 0; health && i < health->sample_count; i++) {
		const struct port_sample *sample = &health->samples[i];

		if (sample->record && sample->port.number == number &&
		    !strcmp(sample->port.device, device))
			health->unsaved |= port_record_went_down(sample->record, system_now());
	}
}

void health_reset(struct daemon *daemon)
{
	struct health *health = daemon->health;

	health->history.count = 0;
	history_observe(&health->history, health->samples, health->sample_count, system_now());
	health->unsaved = true;
	timer_stop(&health->pause);
	save_in_background(health);
	log_line("the history of the ports was reset; %u ports work now, and are expected to stay",
		 health->history.count);
}

bool health_report(const struct daemon *daemon, json_object *reply)
{
	const struct health *health = daemon->health;

	return verdict_give(&(struct health_facts){ daemon->config, &health->history,
						    health->samples, health->sample_count,
						    system_now() },
			    reply);
}

static void load(struct health *health)
{
	const struct core *core = health->daemon->core;
	char *text = malloc(FILE_SIZE_MAX);
	int error = text ? system_read_text(health->path, text, FILE_SIZE_MAX) : -ENOMEM;

	if (error && error != -ENOENT)
		log_error(error, "cannot read %s", health->path);
	else if (!error && !history_parse(&health->history, text, &core->machine, &core->boot))
		log_line("%s is damaged; rdmactl health expects only the ports that work now",
			 health->path);
	free(text);
}

/* For the start and the stop, when no client is being served. */
static void save_now(struct health *health)
{
	if (!begin_save(health))
		return;
	write_file(&health->call);
	end_save(&health->call);
}

int health_start(struct daemon *daemon)
{
	struct health *health = calloc(1, sizeof(*health));
	const char *folder = getenv("STATE_DIRECTORY");

	if (!health)
		return log_error(-ENOMEM, "cannot allocate the history of the ports");
	daemon->health = health;
	health->daemon = daemon;
	health->call = (struct blocking_call){ .run = write_file, .done = end_save };
	timer_init(&health->pause, &daemon->core->timers, save_in_background, health);
	snprintf(health->path, sizeof(health->path), "%s/ports.json",
		 folder && folder[0] ? folder : system_run_folder());
	load(health);
	take_samples(health);
	save_now(health);
	return 0;
}

void health_stop(struct daemon *daemon)
{
	struct health *health = daemon->health;

	if (!health)
		return;
	save_now(health);
	timer_stop(&health->pause);
	daemon->health = NULL;
	/* A thread that is still writing needs the memory until the process ends. */
	if (health->text)
		return;
	free(health->samples);
	free(health);
}
