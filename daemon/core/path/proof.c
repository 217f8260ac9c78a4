/*
 * Finding the handshake and the MTU that work on a path. Each attempt connects a new probe QP, and
 * sends a small and a large probe over it. If the CM is silent, the next attempt uses the direct
 * handshake. If only the large probe is lost, the next attempt halves the MTU.
 */
#include <errno.h>

#include "daemon/core/common/io.h"
#include "daemon/core/path/path.h"

static enum method preferred_method(const struct path *path)
{
	return handshake_allowed(path->core, &path->rail, METHOD_CM) ? METHOD_CM : METHOD_DIRECT;
}

static bool can_fall_back(const struct path *path)
{
	return path->try_method == METHOD_CM &&
	       handshake_allowed(path->core, &path->rail, METHOD_DIRECT);
}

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
	path->probe_time = system_now();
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

/* A path that has fallen back tries the better handshake or MTU again from time to time. */
void path_schedule_retest(struct path *path)
{
	if (path->dialled && (path->mtu < path->full_mtu || path->method != preferred_method(path)))
		timer_start(&path->retest, backoff(RETEST_FIRST, RETEST_MAX, path->retests++));
	else
		path->retests = 0;
}

bool path_class_may_be_stale(const struct path *path)
{
	return path->route.asked_class == TRAFFIC_CLASS_AUTO && !path->rail.infiniband &&
	       system_now() - path->class_seen > DEFAULT_CLASS_LIFE;
}

void path_learn_default_class(struct path *path, uint8_t traffic_class)
{
	if (traffic_class == path->route.ah_attr.traffic_class) {
		path->class_seen = system_now();
		return;
	}
	list_each(other, &path->peer->paths, struct path, node)
		path_retest(other);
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

	/* The acceptor may have given up and destroyed its QP, which would look like silence. */
	if (!fault.reason && path->dialled && system_now() - path->probe_time > PATH_COMMIT_TIMEOUT)
		fault = FAULT(REASON_HANDSHAKE_TIMEOUT);
	if (!fault.reason) {
		path_attempt_succeeded(path);
		return;
	}
	path_send(path, (struct peer_message){
				.type = PEER_STATE, .attempt = path->attempt, .fault = fault });
	path_end_attempt(path);
	if (path->dialled && step_down(path, &fault, mtu))
		timer_kick(&path->step);
	else
		path_attempt_failed(path, fault);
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
