/*
 * Finding what works on a path. Each attempt is one rung of a ladder: a silent CM leads to the
 * direct handshake, and a lost large probe to half the MTU. Any other failure starts again from
 * the top, after a backoff.
 */
#include <errno.h>

#include "daemon/core/common/io.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/path/cause.h"
#include "daemon/core/path/path.h"
#include "daemon/core/path/ping.h"
#include "lib/base/system.h"

static enum method preferred_method(const struct path *path)
{
	return handshake_allowed(path->core, &path->rail, METHOD_CM) ? METHOD_CM : METHOD_DIRECT;
}

static bool can_fall_back(const struct path *path)
{
	return path->try_method == METHOD_CM &&
	       handshake_allowed(path->core, &path->rail, METHOD_DIRECT);
}

/* An MTU of 0 is the full one. */
void path_reset_fallbacks(struct path *path, uint16_t mtu)
{
	path->try_method = preferred_method(path);
	path->try_mtu = mtu;
	path->retesting = false;
}

void path_end_attempt(struct path *path)
{
	handshake_free(path->handshake);
	io_probe_qp_free(path->candidate);
	path->handshake = NULL;
	path->candidate = NULL;
}

static void prepare(struct handshake *hs)
{
	struct path *path = hs->plan.owner;
	struct qp_info info;
	int error = io_probe_qp_new(path->core, path, &hs->plan.rail, &hs->setup.remote, &info,
				    &path->candidate);

	if (error)
		handshake_fail(hs, FAULT_CODE(REASON_QP_FAILED, -error));
	else
		handshake_prepared(hs, &info, false);
}

static void activate(struct handshake *hs)
{
	struct path *path = hs->plan.owner;
	int error = io_probe_qp_activate(path->candidate, &hs->setup);

	if (error)
		handshake_fail(hs, FAULT_CODE(REASON_QP_FAILED, -error));
	else
		handshake_activated(hs);
}

static void probe(struct handshake *hs)
{
	struct path *path = hs->plan.owner;
	int error = io_probe_post(path->candidate, PROBE_SMALL_SIZE, TAG_PROOF_SMALL);

	path->small_passed = false;
	if (!error)
		error = io_probe_post(path->candidate, PROBE_PACKETS * hs->plan.mtu,
				      TAG_PROOF_LARGE);
	if (error)
		handshake_fail(hs, FAULT_CODE(REASON_QP_FAILED, -error));
}

static struct fault stuck(const struct handshake *hs)
{
	const struct path *path = hs->plan.owner;

	return FAULT(path->small_passed ? REASON_LARGE_PROBE_FAILED : REASON_PROBE_FAILED);
}

void path_proof_completed(struct path *path, uint64_t tag, struct fault fault)
{
	if (fault.reason) {
		fault.reason = stuck(path->handshake).reason;
		handshake_fail(path->handshake, fault);
	} else if (tag == TAG_PROOF_SMALL) {
		path->small_passed = true;
	} else {
		handshake_probed(path->handshake);
	}
}

static void schedule_retest(struct path *path)
{
	if (path->dialled && (path->mtu < path->full_mtu || path->method != preferred_method(path)))
		timer_start(&path->retest, backoff(RETEST_FIRST, RETEST_MAX, path->retests++));
	else
		path->retests = 0;
}

static void announce(struct path *path, bool was_up, uint16_t old_mtu, enum method old_method)
{
	bool stepped_down = path->mtu < path->full_mtu;

	if (!was_up)
		path_notice(path, NOTICE_PATH_UP, FAULT(REASON_NONE));
	else if (path->method != old_method)
		path_notice(path, NOTICE_PATH_HANDSHAKE, FAULT(REASON_NONE));
	if (path->mtu != old_mtu && (old_mtu || stepped_down))
		path_notice(path, NOTICE_PATH_MTU,
			    FAULT(stepped_down ? REASON_LARGE_PROBE_FAILED : REASON_NONE));
}

static void succeed(struct path *path)
{
	struct handshake *hs = path->handshake;
	bool was_up = path->state == PATH_UP;
	enum method old_method = path->method;
	uint16_t old_mtu = path->mtu;

	path_drop_probe_qp(path);
	path_drop_old_probe_qp(path);
	path->probe_qp = path->candidate;
	path->candidate = NULL;
	path->live_attempt = path->attempt;
	path->ah_attr = hs->setup.ah_attr;
	if (hs->setup.cm_ack_timeout)
		path->cm_ack_timeout = hs->setup.cm_ack_timeout;
	path->peer_wants_cm = false;
	path->mtu = hs->plan.mtu;
	path->method = hs->plan.method;
	path_end_attempt(path);

	path->state = PATH_UP;
	path->fault = FAULT(REASON_NONE);
	path_forget_cause(path, true);
	path->silence = FAULT(REASON_NONE);
	path->retesting = false;
	path->failures_in_row = 0;
	if (!was_up) {
		path->changed = system_now();
		path->retests = 0;
		timer_kick(&path->peer->review);
	}
	schedule_retest(path);
	timer_kick(&path->heartbeat);
	timer_kick(&path->pump);
	pings_review(path->core);
	announce(path, was_up, old_mtu, old_method);
	if (!was_up || path->mtu < old_mtu)
		list_each(conn, &path->users, struct connection, path_node)
			connection_path_up(conn);
}

static bool step_down(struct path *path, const struct fault *fault, uint16_t mtu)
{
	if (handshake_blames_cm(fault) && can_fall_back(path))
		path->try_method = METHOD_DIRECT;
	else if (fault->reason == REASON_LARGE_PROBE_FAILED && mtu > MTU_MIN)
		path->try_mtu = mtu / 2;
	else
		return false;
	return true;
}

static void done(struct handshake *hs, struct fault fault)
{
	struct path *path = hs->plan.owner;
	uint16_t mtu = hs->plan.mtu;

	if (!fault.reason) {
		succeed(path);
		return;
	}
	path_send(path, (struct peer_message){
				.type = PEER_STATE, .attempt = path->attempt, .fault = fault });
	path_end_attempt(path);
	if (path->dialled && step_down(path, &fault, mtu)) {
		timer_kick(&path->step);
	} else if (path->state == PATH_UP) {
		path->retesting = false;
		schedule_retest(path);
	} else if (path->dialled ||
		   !(handshake_blames_cm(&fault) || fault.reason == REASON_LARGE_PROBE_FAILED)) {
		path_fail(path, fault);
	}
}

static const struct handshake_ops path_ops = { prepare, activate, probe, stuck, done };

static bool begin(struct path *path)
{
	struct handshake_plan plan = {
		.ops = &path_ops,
		.owner = path,
		.sock = path->sock,
		.end.role = path->dialled ? ROLE_DIALLER : ROLE_ACCEPTOR,
		.attempt = path->attempt,
		.rail = path->rail,
		.method = path->try_method,
		.traffic_class = path->core->settings.traffic_class,
		.mtu = path->try_mtu ? MIN(path->try_mtu, path->full_mtu) : path->full_mtu,
		.cm_timeout = can_fall_back(path) ? CM_TIMEOUT_WITH_FALLBACK : PATH_CM_TIMEOUT,
		.probe_timeout = PATH_PROBE_TIMEOUT,
		.ack_timeout = PATH_ACK_TIMEOUT,
		.retry_count = DEFAULT_RETRY_COUNT,
		.rnr_retry = DEFAULT_RNR_RETRY,
		.rnr_timer = DEFAULT_RNR_TIMER,
	};

	path->handshake = handshake_new(path->core, &plan);
	if (!path->handshake)
		path_fail(path, FAULT_NO_MEMORY);
	return path->handshake;
}

void path_dial_attempt(struct path *path)
{
	path->attempt++;
	if (begin(path))
		handshake_dial(path->handshake);
}

void path_answer_attempt(struct path *path, const struct peer_message *offer)
{
	if (offer->attempt <= path->attempt)
		return;
	path_end_attempt(path);
	path->attempt = offer->attempt;
	if (begin(path))
		handshake_answer(path->handshake, offer);
}
