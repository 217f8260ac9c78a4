/*
 * Tells a busy path from a dead one, by the packets that its port sends and receives.
 *
 * Under a copy that fills the link, heartbeats queue behind the data, and so a path that has lately
 * been slow is given more time (heartbeat.c). But RC stops sending soon after its ACKs stop. If a
 * port was busy while the path was slow, and now carries a small part of that, no queue explains a
 * missed heartbeat any more.
 *
 * The counters are read only for a path that is slow. In these cases it keeps its extra time:
 * - Traffic with other peers hides that it has stopped, because the counters cover the whole port.
 * - The count of sent packets stands still. A port with a dead path still sends heartbeats, so the
 *   driver is repeating an old value, or PFC has paused the port.
 * - It has answered on the quiet port. The copy has then only ended.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/path.h"

/* Returns whether the reading says anything about the time since the one before. */
static bool take_reading(struct port_load *load, const struct port_reading *reading)
{
	struct port_reading before = load->reading;
	uint64_t packets, rate_min, rate_max;

	load->awaits_reading = false;
	if (before.ended && reading->sent == before.sent) {
		load->quiet_beats = 0;
		return false;
	}
	/* It is the first, or somebody has reset the counters. */
	if (!before.ended || reading->sent < before.sent || reading->received < before.received) {
		*load = (struct port_load){ .reading = *reading };
		return false;
	}
	packets = reading->sent - before.sent + reading->received - before.received;
	rate_min = packets * SECOND / MAX(reading->ended - before.began, 1);
	rate_max = packets * SECOND / MAX(reading->began - before.ended, 1);
	load->peak_rate = MAX(load->peak_rate, rate_min);
	if (load->peak_rate >= PORT_BUSY_RATE && rate_max < load->peak_rate / PORT_QUIET_DIVISOR)
		load->quiet_beats++;
	else
		load->quiet_beats = 0;
	load->reading = *reading;
	return true;
}

bool path_sample_load(struct path *path)
{
	struct core *core = path->core;
	const struct rail *rail = rails_find(&core->inventory.rails, &path->local);
	struct port_load *load = &path->load;
	struct port_reader *reader;

	if (!path->dialled || !rail || list_empty(&path->connections) ||
	    (!path->beats_missed && system_now() >= path->slow_until)) {
		*load = (struct port_load){ 0 };
		return false;
	}
	if (load->quiet_beats && !path->beats_missed)
		load->peak_rate = load->quiet_beats = 0;
	/* A reading can take a command to the firmware, so the paths of a rail share each one. */
	reader = &core->port_readers[rail - core->inventory.rails.rail];
	if (system_now() - reader->latest.ended < PORT_READING_LIFE &&
	    address_equal(&reader->latest.rail, &path->local))
		return reader->latest.ended != load->reading.ended &&
		       take_reading(load, &reader->latest);
	load->awaits_reading = true;
	if (!reader->busy)
		reader->busy = !io_port_read_packets(core, reader - core->port_readers, rail);
	return false;
}

void paths_take_port_reading(struct core *core, unsigned int reader,
			     const struct port_reading *reading)
{
	core->port_readers[reader] = (struct port_reader){ .latest = *reading };
	list_each(peer, &core->peers, struct peer, node)
		list_each(path, &peer->paths, struct path, node)
			if (path->load.awaits_reading &&
			    address_equal(&path->local, &reading->rail) &&
			    take_reading(&path->load, reading))
				path_on_load(path);
}
