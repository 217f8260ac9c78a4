/* Keeps a path's suspected or proven cause, and adds it to faults. */
#include "daemon/core/path/cause.h"

#include "daemon/core/common/io.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/path/watch.h"

/* If RDMA passes, a handshake that has begun over TCP ends in a tenth of this time. */
#define SUSPICION_DELAY (150 * MSEC)
/* A QP can fail this long before its path goes down at this end. */
#define PATH_FAILURE_LAG (3 * SECOND)
/* The last comes after a minute, when the neighbour entries of a dead link have expired. */
#define ABANDONED_DIAGNOSES_MAX 4

static struct fault explain_mtu(const struct path *path, struct fault fault)
{
	const struct rail *local = rails_find(&path->core->inventory.rails, &path->local);
	const struct rail *remote = rails_find(&path->peer->rails, &path->remote);

	if (path->state == PATH_UP && path->mtu < path->full_mtu)
		fault.cause = CAUSE_MTU_BLACKHOLE;
	else if (local && remote && local->mtu != remote->mtu)
		fault.cause = CAUSE_MTU_MISMATCH;
	return fault;
}

struct fault path_explain(const struct path *path, struct fault fault)
{
	struct fault known = FAULT(REASON_PATH_SILENT);

	if (!path)
		return fault;
	if (fault.reason == REASON_MTU_REDUCED)
		return explain_mtu(path, fault);
	if (fault.reason == REASON_HOST_UNREACHABLE)
		fault.of_rail = true;
	if (path->cause_proven)
		fault.cause = 0;
	if (path->state == PATH_UP)
		known = FAULT(path->lossy ? REASON_LOSSY : REASON_NONE);
	else if (path->fault.reason)
		known = path->fault;
	known.cause = path->cause;
	return fault_attribute(fault, &known);
}

struct fault rail_explain_flush(struct core *core, const struct rail *rail, struct fault fault)
{
	if (rail && rail->up && io_port_drops_sends(core, rail))
		fault.cause = CAUSE_TRANSMIT_DROP;
	return fault;
}

struct fault path_note_failure(struct path *path, struct fault fault)
{
	/* The sender's own counter is better evidence than a suspected filter. */
	if (fault.cause == CAUSE_TRANSMIT_DROP && !path->cause_proven)
		path->cause = CAUSE_TRANSMIT_DROP;
	return path_explain(path, fault);
}

static void set_cause(struct path *path, uint8_t cause, bool proven)
{
	path->cause = path->fault.cause = cause;
	path->cause_proven = proven;
	path->core->upcalls->path_cause(path, proven ? path->fault : FAULT(REASON_NONE), proven);
}

/* With two ports in one subnet, ARP can send packets to the wrong port, which looks just like a
 * filter. */
static bool shares_subnet(const struct rails *rails, const struct address *address)
{
	const struct rail *own = rails_find(rails, address);

	for (unsigned int i = 0; own && i < rails->count; i++)
		if (!rails_same_port(own, &rails->rail[i]) && rails_adjacent(own, &rails->rail[i]))
			return true;
	return false;
}

void path_start_suspicion(struct path *path)
{
	/* A channel does not show that TCP passes on this rail. */
	if (path->state != PATH_UP && !path->cause && !path_has_channel(path) &&
	    !timer_running(&path->suspicion))
		timer_start(&path->suspicion, SUSPICION_DELAY);
}

void path_on_suspicion(void *owner)
{
	struct path *path = owner;
	enum reason reason = path->fault.reason;

	if ((reason == REASON_PATH_SILENT || reason == REASON_PROBE_FAILED) && !path->cause &&
	    !path->cause_proven && !path->rail.infiniband &&
	    !shares_subnet(&path->core->inventory.rails, &path->local) &&
	    !shares_subnet(&path->peer->rails, &path->remote))
		set_cause(path, CAUSE_RDMA_FILTERED, false);
}

void path_forget_cause(struct path *path, bool all)
{
	timer_stop(&path->suspicion);
	if (all) {
		path->auto_diagnoses = 0;
		path->next_auto_diagnosis = 0;
		path->cause_proven = false;
	}
	if (!path->cause_proven)
		path->cause = 0;
}

bool path_outage_covers(const struct path *path, usec_t failure)
{
	return failure && path->state == PATH_DOWN && failure + PATH_FAILURE_LAG >= path->changed;
}

/* The diagnosis needs the peer's daemon. */
static bool can_be_diagnosed(const struct path *path)
{
	return path->state == PATH_DOWN && peer_is_connected(path->peer) &&
	       fault_is_of_path(&path->fault);
}

/* No connection waits for a path that they have all left, so one answer is enough. */
static bool left_unexplained(const struct path *path)
{
	return path_outage_covers(path, path->connection_failed) &&
	       !(path->cause_proven && path->cause) &&
	       path->auto_diagnoses < ABANDONED_DIAGNOSES_MAX;
}

static bool troubles_a_user(const struct path *path)
{
	return path->pings || !list_empty(&path->connections) || left_unexplained(path);
}

bool path_wants_auto_diagnosis(const struct path *path)
{
	return can_be_diagnosed(path) && (troubles_a_user(path) || watch_has_turn(path));
}

bool path_diagnosis_precedes(const struct path *path, const struct path *other)
{
	return troubles_a_user(path) == troubles_a_user(other)
		       ? path->auto_diagnoses < other->auto_diagnoses
		       : troubles_a_user(path);
}

static void tell(struct path *path, enum notice_type type, struct fault fault, const char *evidence)
{
	io_notice(path->core,
		  &(struct notice){
			  .type = type, .path = path, .fault = fault, .evidence = evidence });
}

void path_diagnosed(struct path *path, enum cause cause, const char *evidence)
{
	uint8_t number = cause_for_path(cause);

	if (!can_be_diagnosed(path) || (path->cause_proven && path->cause == number))
		return;
	set_cause(path, number, true);
	tell(path, NOTICE_PATH_CAUSE, path->fault, evidence);
}

void path_set_lossy(struct path *path, const char *evidence)
{
	if (path->lossy == !!evidence)
		return;
	path->lossy = evidence;
	path->lossy_since = system_now();
	tell(path, evidence ? NOTICE_PATH_LOSSY : NOTICE_PATH_CLEAN,
	     FAULT(evidence ? REASON_LOSSY : REASON_NONE), evidence);
}
