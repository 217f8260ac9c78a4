/*
 * Models the hosts: their NICs and cables, their state files, and starting and stopping their
 * daemons. NIC n of host h has the address 10.0.n.h+1.
 */
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>

#include "daemon/core/connection/connection.h"
#include "daemon/core/path/ping.h"
#include "tests/sim/sockets.h"

struct host *host_of(const struct core *core)
{
	return core->io;
}

struct nic *nic_at(const struct address *address)
{
	unsigned int nic = address->bytes[14], host = address->bytes[15] - 1U;

	return address->bytes[12] == 10 && nic <= NICS && host < HOSTS
		       ? &world.hosts[host].nics[nic]
		       : NULL;
}

bool nic_works(const struct nic *nic)
{
	return nic && nic->host->powered && nic->up && nic->has_address;
}

static bool ip_passes(const struct nic *from, const struct nic *to)
{
	return nic_works(from) && nic_works(to) &&
	       (from->host == to->host || (from->index == to->index && !to->silent));
}

bool tcp_passes(const struct nic *from, const struct nic *to)
{
	return ip_passes(from, to) && (from->host == to->host || !to->drops_tcp);
}

bool io_port_retransmits(struct core *core UNUSED, const struct rail *rail, usec_t within)
{
	const struct nic *nic = nic_at(&rail->address);

	return nic && nic->retransmitted_at && world.now < nic->retransmitted_at + within;
}

bool io_link_is_down(const struct rail *rail)
{
	const struct nic *nic = nic_at(&rail->address);

	return nic && (!nic->up || nic->ipoib_down);
}

bool io_port_drops_sends(struct core *core UNUSED, const struct rail *rail)
{
	const struct nic *nic = nic_at(&rail->address);

	return nic && nic->counts_send_errors;
}

static struct packets_call {
	struct core *core;
	struct timer timer;
	struct port_reading reading;
} packets_calls[HOSTS][RAILS_MAX];

static void on_packets_read(void *owner)
{
	struct packets_call *call = owner;

	call->reading.ended = world.now;
	paths_take_port_reading(call->core, call - packets_calls[host_of(call->core)->index],
				&call->reading);
}

/* The timer is the core's, so that it ends with the daemon. */
int io_port_read_packets(struct core *core, unsigned int reader, const struct rail *rail)
{
	struct packets_call *call = &packets_calls[host_of(core)->index][reader];
	struct nic *nic = nic_at(&rail->address);

	if (!nic)
		return -ENODEV;
	nic->packet_readings++;
	call->core = core;
	call->reading = (struct port_reading){ .rail = rail->address,
					       .sent = nic->packets,
					       .received = nic->packets_received,
					       .began = world.now };
	timer_init(&call->timer, &core->timers, on_packets_read, call);
	timer_start(&call->timer, nic->reading_time);
	return 0;
}

bool rdma_passes(const struct nic *from, const struct nic *to, size_t payload)
{
	if (!ip_passes(from, to) || !from->has_device || !to->has_device)
		return false;
	return from->host == to->host ||
	       (!to->drops_rdma && payload <= from->mtu && payload <= to->mtu &&
		(!to->largest || payload <= to->largest) && !chance(to->loss_percent));
}

static void add_address(struct inventory *inventory, const struct nic *nic, struct address address)
{
	struct host_address *entry = &inventory->addresses[inventory->address_count++];

	*entry = (struct host_address){ .excluded = nic->excluded };
	entry->rail = (struct rail){
		.port = 1,
		.address = address,
		.prefix = nic->prefix,
		.speed = nic->speed,
		.mtu = nic->mtu,
		.up = nic->up && !nic->ipoib_down,
		.stamp = (uint64_t)nic->device_index << 32 | nic->gid_index,
		.gid_index = nic->gid_index,
		.exact = nic->exact,
		.infiniband = nic->lid,
		.gid = nic_gid(nic),
		.lid = nic->lid,
		.lmc = nic->lmc,
		.pkey = nic->ipoib_pkey,
	};
	TEXT_COPY(entry->rail.device, nic->device);
}

static void add_device(struct inventory *inventory, const struct nic *nic)
{
	struct port *port = &inventory->ports[inventory->port_count++];
	struct address extra = { { [10] = 0xff, 0xff, 172, nic->host->index * NICS + nic->index } };

	*port = (struct port){
		.device_id = nic->device_index + 1, .number = 1, .mtu = nic->mtu, .up = nic->up
	};
	TEXT_COPY(port->device, nic->device);
	for (; extra.bytes[14] < nic->extra_addresses; extra.bytes[14]++)
		add_address(inventory, nic, extra);
	if (nic->has_address)
		add_address(inventory, nic, nic->address);
}

/*
 * Two sets of arrays alternate, because the core reads the previous scan while it takes the next.
 */
static struct inventory empty_inventory(const struct host *host)
{
	static struct scan_arrays {
		struct port ports[NICS];
		struct host_address addresses[NICS * (EXTRA_ADDRESSES_MAX + 1)];
		struct subnet subnets[NICS + 1];
	} all[HOSTS][2];
	struct scan_arrays *arrays = all[host->index];

	arrays += host->core->inventory.ports == arrays->ports;
	return (struct inventory){ arrays->ports, arrays->addresses, arrays->subnets,
				   .port_count = 0 };
}

static void scan(void *owner)
{
	struct inventory inventory;
	struct host *host = owner;

	if (host->core && host->stopped)
		timer_start(&host->scan, PAUSED_POLL);
	if (!daemon_runs(host))
		return;
	inventory = empty_inventory(host);
	for (const struct nic *nic = host->nics; nic <= host->nics + NICS; nic++) {
		if (nic->has_address)
			inventory.subnets[inventory.subnet_count++] =
				(struct subnet){ nic->address, 24 };
		if (nic->has_device)
			add_device(&inventory, nic);
	}
	core_set_inventory(host->core, &inventory);
}

void host_changed(struct host *host)
{
	if (!timer_running(&host->scan))
		timer_start(&host->scan, latency());
}

void host_power_on(struct host *host)
{
	if (!host->scan.fire)
		timer_init(&host->scan, &world.timers, scan, host);
	snprintf(host->name, sizeof(host->name), "host-%u", host->index);
	system_random(&host->boot, sizeof(host->boot));
	memset(host->state_file, 0, sizeof(host->state_file));
	host->powered = true;
	for (unsigned int i = 0; i <= NICS; i++)
		host->nics[i] = (struct nic){
			.host = host,
			.index = i,
			.address = { { [10] = 0xff, 0xff, 10, 0, i, host->index + 1 } },
			.up = true,
			.has_address = true,
			.has_device = i != MANAGEMENT,
			.prefix = 24,
			.mtu = 1024,
			.gid_index = 1,
			.device_index = i,
			.device = { 'r', 'x', 'e', '0' + i },
		};
}

bool daemon_runs(const struct host *host)
{
	return host->core && !host->stopped;
}

void daemon_start(struct host *host)
{
	if (host->core || !host->powered)
		return;
	trace("%s: the daemon starts", host->name);
	host->core = core_new(host, &host->settings, &host->boot, host->name);
	REQUIRE(host->core || world.allocation_failed, "out of memory");
	if (!host->core)
		return;
	scan(host);
	for (int slot = 0; slot < STATE_FILE_SLOTS; slot++) {
		struct record record;
		int error;

		if (!host->state_file[slot][0])
			continue;
		REQUIRE(record_decode(&record, host->state_file[slot]) > 0,
			"the state file is unreadable");
		error = core_restore(host->core, slot, &record);
		REQUIRE(!error || (error == -ENOMEM && world.allocation_failed),
			"the state file contradicts itself");
		if (error)
			host->state_file[slot][0] = RECORD_FREE;
	}
}

void daemon_kill(struct host *host)
{
	struct core *core = host->core;

	if (!core)
		return;
	trace("%s: the daemon is killed", host->name);
	host->core = NULL;
	host->stopped = false;
	core_free(core);
}

void daemon_pause(struct host *host, bool stopped)
{
	if (!host->core || host->stopped == stopped)
		return;
	trace("%s: the daemon %s", host->name, stopped ? "is stopped" : "continues");
	host->stopped = stopped;
	/* The real event loop reads its sockets before it runs timers, so hold the timers back. */
	host->timers_held_until = world.now + PAUSED_POLL + 1;
}

void io_state_file_write(struct core *core, int *slot, const struct record *record)
{
	struct host *host = host_of(core);

	for (int i = 0; *slot == NO_SLOT; i++) {
		REQUIRE(i < STATE_FILE_SLOTS, "the state file keeps growing");
		if (!host->state_file[i][0])
			*slot = i;
	}
	REQUIRE(record_encode(record, host->state_file[*slot]) > 0, "a record does not fit");
}

void io_state_file_erase(struct core *core, int *slot)
{
	if (*slot != NO_SLOT)
		host_of(core)->state_file[*slot][0] = RECORD_FREE;
	*slot = NO_SLOT;
}

void io_late_stats(const struct client *client UNUSED, const struct broker_message *message UNUSED)
{
}

void io_late_ending(const struct client *client, const struct broker_message *message)
{
	struct host *host = host_of(client->core);

	REQUIRE(ending_concerns_data(&message->fault), "a needless ENDING was sent");
	host->ending = message->fault;
	host->corrections++;
}

void io_ping_done(struct ping *ping)
{
	REQUIRE(ping->path_count || ping->fault.reason, "a ping ended with nothing to say");
	for (const struct ping_path *leg = ping->paths; leg < ping->paths + ping->path_count;
	     leg++) {
		REQUIRE(leg->fault.reason || (leg->out.large_us && leg->back.large_us),
			"a ping passed without its times");
		coverage[SAW_PING] += !leg->fault.reason;
	}
}

void io_notice(struct core *core, const struct notice *notice)
{
	const struct connection *conn = notice->connection;

	if (notice->type == NOTICE_CONNECTION_UP)
		coverage[conn->binding.method == METHOD_CM ? SAW_CM : SAW_DIRECT]++;
	if (notice->type == NOTICE_CONNECTION_CLOSED) {
		host_of(core)->ending = conn->ending;
		host_of(core)->unhealed = conn->unhealed;
	}
	coverage[SAW_RESTORED] += notice->type == NOTICE_CONNECTION_RESTORED;
	coverage[SAW_MTU_STEP] += notice->type == NOTICE_PATH_MTU && notice->fault.reason;
	REQUIRE(notice->fault.status != IBV_WC_WR_FLUSH_ERR, "a flush was given as the error");
	if (world.verbose)
		trace("%s: notice %d %.8s%s%s: %s%s, cause %u", core->node, notice->type,
		      conn ? id_format(&conn->end.id).text : "",
		      notice->path ? notice->path->dialled ? "to " : "from " : "",
		      notice->path ? address_format(&notice->path->remote).text : "",
		      notice->fault.remote ? "remote " : "", fault_reason_id(&notice->fault),
		      notice->fault.cause);
}
