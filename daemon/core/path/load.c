/*
 * Tells a busy path from a dead one, by the packets that its port sends and receives.
 *
 * Under a copy that fills the link, heartbeats queue behind the data, and so a path that has lately
 * been slow is given more time (heartbeat.c). But RC stops sending soon after its ACKs stop. If a
 * port was busy while the path was slow, and now carries a small part of that, no queue explains a
 * missed heartbeat any more.
 *
 * The counters are read only for a path that is slow. They cover the whole port, so traffic with
 * other peers can hide that a path has stopped. That path then keeps its extra time.
 */
#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/path.h"

/* A reading can take a command to the adapter's firmware, so the paths of a rail share each one. */
static struct port_reading read_port(struct core *core, const struct rail *rail)
{
	struct port_reading *latest = &core->port_readings[rail - core->inventory.rails.rail];

	if (system_now() - latest->time >= PORT_READING_LIFE ||
	    !address_equal(&latest->rail, &rail->address))
		*latest = (struct port_reading){ rail->address, io_port_packets(core, rail),
						 system_now() };
	return *latest;
}

void path_sample_load(struct path *path)
{
	const struct rail *rail = rails_find(&path->core->inventory.rails, &path->local);
	struct port_load *load = &path->load;
	struct port_reading before = load->reading;
	uint64_t rate;

	if (!path->dialled || !rail || list_empty(&path->connections) ||
	    (!path->beats_missed && system_now() >= path->slow_until)) {
		*load = (struct port_load){ 0 };
		return;
	}
	load->reading = read_port(path->core, rail);
	if (!before.time || load->reading.time == before.time)
		return;
	/* Somebody has reset the counters, or they cannot be read. */
	if (load->reading.packets < before.packets) {
		load->peak_rate = load->quiet_beats = 0;
		return;
	}
	rate = (load->reading.packets - before.packets) * SECOND /
	       (load->reading.time - before.time);
	load->peak_rate = MAX(load->peak_rate, rate);
	if (load->peak_rate >= PORT_BUSY_RATE && rate < load->peak_rate / PORT_QUIET_DIVISOR)
		load->quiet_beats++;
	else
		load->quiet_beats = 0;
}

void path_note_slowness(struct path *path)
{
	path->slow_until = system_now() + SLOWNESS_MEMORY;
	/* It is slow on a quiet port too, so its own load is not the reason. */
	if (path->load.quiet_beats)
		path->load.peak_rate = path->load.quiet_beats = 0;
}
