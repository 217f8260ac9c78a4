/*
 * What the daemon is told of a QP, and what it answers. Every connected RC QP is shown, whether or
 * not it can be healed. Nothing here makes the program wait for a daemon.
 */
#include <endian.h>
#include <stdio.h>
#include <string.h>

#include "lib/adopt/cm_relay.h"
#include "lib/adopt/qp.h"
#include "lib/base/system.h"

#define FIRST_ATTEMPT 1

/* A program that uses no GRH need not have cleared it. */
static uint8_t traffic_class_of(const struct adopted_qp *qp)
{
	return qp->attr.ah_attr.is_global ? qp->attr.ah_attr.grh.traffic_class : 0;
}

struct rdmac_options qp_options(const struct adopted_qp *qp)
{
	struct rdmac_options options = options_defaults();

	options.adopted = true;
	options.value[RDMAC_OPT_MANAGED] = true;
	options.value[RDMAC_OPT_GIVE_UP_MS] = process.give_up_ms;
	options.value[RDMAC_OPT_TRAFFIC_CLASS] = traffic_class_of(qp);
	return options;
}

struct rdmac_conn *qp_conn_new(struct adopted_qp *qp, const struct rdmac_options *options)
{
	struct end end = { .role = ROLE_DIALLER };
	struct rdmac_conn *conn;

	system_random(&end.id, sizeof(end.id));
	if (conn_new(process.client, &end, options, &conn))
		return NULL;
	conn->context = qp;
	conn->unmatched = conn->accepted = true;
	conn->attempt = conn->generation = FIRST_ATTEMPT;
	conn_set_state(conn, RDMAC_READY);
	return conn;
}

static struct fault error_of(const struct adopted_qp *qp)
{
	uint64_t error = qp->error;
	struct ibv_wc wc = { .status = (uint32_t)error, .vendor_err = error >> 32 };

	if (wc.status == IBV_WC_WR_FLUSH_ERR)
		return FAULT(REASON_NOT_OBSERVED);
	return error ? fault_from_completion(REASON_COMPLETION, &wc) : FAULT(REASON_NONE);
}

bool qp_announce(struct rdmac_conn *conn)
{
	const struct adopted_qp *qp = conn->context;
	struct broker_message message = { .type = BROKER_ADOPT, .attempt = FIRST_ATTEMPT };

	if (qp->shown != conn || !(process.client->daemon_features & BROKER_FEATURE_ADOPTION))
		return false;
	message.claim = qp->claim;
	TEXT_COPY(message.host, conn->host);
	message.params = options_conn_params(&conn->options);
	TEXT_COPY(message.device, qp->context->device->name);
	message.device_id = qp->context->device->id;
	message.device_port = qp->attr.port_num;
	message.obstacle = qp->obstacle;
	message.fault = error_of(qp);
	conn_send(conn, message);
	return true;
}

/* 0 if the QP is connected to its own port. */
static int order_of_ports(const struct qp_claim *claim)
{
	if (claim->dlid)
		return (claim->lid >> claim->lmc) - (claim->dlid >> claim->lmc);
	return memcmp(&claim->local, &claim->remote, sizeof(claim->local));
}

/* Both ends come to the same order. */
static enum role role_of(const struct qp_claim *claim)
{
	int order = order_of_ports(claim);

	return (order ? order < 0 : claim->qpn < claim->remote_qpn) ? ROLE_DIALLER : ROLE_ACCEPTOR;
}

/* Without memory the daemon hears no more of the connection. */
static bool rename_conn(struct rdmac_conn *conn, struct end end)
{
	if (conn->current)
		conn->current->id = end.id;
	if (!conn_rename(conn, &end))
		return true;
	conn_put(conn);
	return false;
}

static void show(struct adopted_qp *qp, struct rdmac_conn *conn)
{
	qp->shown = conn;
	if (!conn || !rename_conn(conn, (struct end){ conn->end.id, role_of(&qp->claim) }))
		return;
	if (qp->claim.dlid)
		snprintf(conn->host, sizeof(conn->host), "LID %u", qp->claim.dlid);
	else
		TEXT_COPY(conn->host, address_format(&qp->claim.remote).text);
	conn_register(conn);
}

static void hide(struct adopted_qp *qp, struct fault ending)
{
	struct rdmac_conn *conn = qp->shown;

	qp->shown = NULL;
	if (!conn)
		return;
	conn_close(conn, ending);
	if (conn == qp->recorder)
		return;
	conn->context = NULL;
	conn_abandon(conn, REASON_CLOSED);
}

void qp_withdraw(struct adopted_qp *qp)
{
	qp->is_watched = qp->is_connected = false;
	attention_remove(process.client, &qp->report_node);
	hide(qp, FAULT(REASON_CLOSED));
}

void qp_show_unhealable(struct adopted_qp *qp, struct fault why)
{
	struct rdmac_options options = qp_options(qp);

	qp->obstacle = why;
	if (!qp->is_connected)
		return;
	if (qp->shown && qp->shown->unmatched && qp->shown->state != RDMAC_CLOSED) {
		conn_register(qp->shown);
		return;
	}
	hide(qp, why.reason ? why : error_of(qp));
	show(qp, qp_conn_new(qp, &options));
}

/* The port's own LID only decides the role: the daemon reads it again. */
static struct fault read_infiniband(struct adopted_qp *qp)
{
	const struct ibv_ah_attr *ah = &qp->attr.ah_attr;
	struct ibv_context *context = qp->verbs->context;
	struct qp_claim *claim = &qp->claim;
	struct ibv_port_attr port = { 0 };
	__be16 pkey;

	claim->infiniband = true;
	claim->dlid = ah->is_global ? 0 : ah->dlid;
	if (ibv_query_pkey(context, qp->attr.port_num, qp->attr.pkey_index, &pkey) ||
	    ibv_query_port(context, qp->attr.port_num, &port))
		return FAULT_CODE(REASON_SYSTEM, EIO);
	claim->pkey = be16toh(pkey);
	claim->lid = port.lid;
	claim->lmc = port.lmc;
	return FAULT(REASON_NONE);
}

/* Fills in the claim's addresses. Returns why they cannot lead to a match. */
static struct fault read_addresses(struct adopted_qp *qp)
{
	const struct ibv_ah_attr *ah = &qp->attr.ah_attr;
	struct ibv_gid_entry entry;
	struct qp_claim *claim = &qp->claim;

	if (!ah->is_global) /* RoCE always has a GRH */
		return read_infiniband(qp);
	memcpy(claim->remote.bytes, ah->grh.dgid.raw, sizeof(claim->remote.bytes));
	if (ibv_query_gid_ex(qp->verbs->context, qp->attr.port_num, ah->grh.sgid_index, &entry, 0))
		return FAULT_UNSUPPORTED(UNSUPPORTED_GID);
	memcpy(claim->local.bytes, entry.gid.raw, sizeof(claim->local.bytes));
	if (entry.gid_type == IBV_GID_TYPE_IB)
		return read_infiniband(qp);
	return entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? FAULT(REASON_NONE)
						      : FAULT_UNSUPPORTED(UNSUPPORTED_GID);
}

void qp_claim(struct adopted_qp *qp)
{
	unsigned int mtu = MIN(MAX(qp->attr.path_mtu, IBV_MTU_256), IBV_MTU_4096) - IBV_MTU_256;
	struct fault obstacle;

	qp->claim = (struct qp_claim){ .qpn = qp->own.qpn,
				       .remote_qpn = qp->attr.dest_qp_num,
				       .mtu = MTU_MIN << mtu };
	qp->error = 0;
	qp->is_watched = qp->is_connected = true;
	obstacle = read_addresses(qp);
	if (!obstacle.reason && !order_of_ports(&qp->claim) &&
	    qp->claim.qpn == qp->claim.remote_qpn)
		obstacle = FAULT_UNSUPPORTED(UNSUPPORTED_LOOPBACK);
	if (!qp_is_borrowed(qp)) {
		qp_show_unhealable(qp, qp->obstacle);
	} else if (obstacle.reason) {
		recording_give_back(qp, obstacle);
	} else {
		qp->recorder->options.value[RDMAC_OPT_TRAFFIC_CLASS] = traffic_class_of(qp);
		qp->recorder->options.value[RDMAC_OPT_MOVE] = standbys_are_usable(qp->pd);
		show(qp, qp->recorder);
	}
}

void qp_report_soon(struct adopted_qp *qp)
{
	attention_add(process.client, &process.reports, &qp->report_node);
}

bool qp_reports_wait(void)
{
	return __atomic_load_n(&process.reports.next, __ATOMIC_RELAXED) != &process.reports;
}

void qp_send_reports(void)
{
	struct adopted_qp *qp;

	while ((qp = attention_take(process.client, &process.reports,
				    offsetof(struct adopted_qp, report_node)))) {
		qp_handle_failure(qp);
		if (qp->shown && qp->shown->unmatched && qp->shown->registered)
			conn_send(qp->shown, (struct broker_message){ .type = BROKER_FAULT,
								      .attempt = FIRST_ATTEMPT,
								      .fault = error_of(qp) });
		if (qp_is_borrowed(qp))
			recording_give_back(qp, FAULT(REASON_NONE));
	}
}

/* From here on an error is healed. Returns false if one has reached the program already. */
static bool mark_matched(struct adopted_qp *qp)
{
	bool matched;

	cq_lock(qp->send_cq);
	matched = qp->matched = qp->recording == RECORDING_ON;
	cq_unlock(qp->send_cq);
	return matched;
}

static void put_in_service(struct adopted_qp *qp, const struct broker_message *message)
{
	struct rdmac_conn *conn = qp->recorder;
	struct rdmac_lease *generation = conn->current;
	int error = cq_prepare_events(qp->send_cq);

	if (!error)
		error = cq_prepare_events(qp->recv_cq);
	if (error || !mark_matched(qp)) {
		recording_give_back(qp, error ? FAULT_CODE(REASON_QP_FAILED, -error)
					      : FAULT(REASON_NONE));
		return;
	}
	datagrams_allow_revival(qp->context);
	generation->info.exact = message->exact;
	generation->remote.exact = conn->managed->both_exact = message->binding.exact;
	list_append(&process.client->in_service, &generation->service_node);
	conn_register(conn);
}

static void take_match(struct rdmac_conn *conn, const struct broker_message *message)
{
	struct adopted_qp *qp = conn->context;

	if (!conn->unmatched ||
	    !rename_conn(conn, (struct end){ message->matched, conn->end.role }))
		return;
	conn->unmatched = false;
	conn->binding = message->binding;
	TEXT_COPY(conn->host, address_format(&conn->binding.named).text);
	if (conn->state == RDMAC_CLOSED)
		conn_register(conn);
	else if (conn == qp->recorder && qp_is_borrowed(qp))
		put_in_service(qp, message);
	else
		qp_show_unhealable(qp, qp->obstacle);
}

/* A QP that works is left as it is, whatever has become of its peer or of the match. */
static void before_close(struct adopted_qp *qp, const struct fault *ending)
{
	struct rdmac_conn *conn = qp->recorder;
	bool was_sound = qp_is_borrowed(qp) && !conn->stalled && !conn->current->failing;

	if (!was_sound && fault_peer_has_left(ending))
		cm_relay_disconnect(qp->verbs);
	if (!qp_is_borrowed(qp) || !recording_detach(qp))
		return;
	qp->obstacle = *ending;
	if (ending->remote && !fault_peer_has_left(ending)) {
		struct rdmac_options options = qp_options(qp);

		show(qp, qp_conn_new(qp, &options));
	}
}

bool qp_take_message(struct rdmac_conn *conn, const struct broker_message *message)
{
	struct adopted_qp *qp = conn->context;
	bool is_recorder = qp && conn == qp->recorder && conn->state != RDMAC_CLOSED;

	switch (message->type) {
	case BROKER_MATCHED:
		take_match(conn, message);
		return true;
	case BROKER_CONTACT:
		if (is_recorder)
			qp->is_out_of_contact = message->out_of_contact;
		return true;
	case BROKER_PEER_KEY:
		if (is_recorder)
			qp_take_key_query(qp, message);
		return true;
	case BROKER_CLOSED:
		if (is_recorder)
			before_close(qp, &message->fault);
		return false;
	default:
		if (!is_recorder || conn->unmatched)
			return true;
		if (message->type == BROKER_COMMIT)
			qp->is_out_of_contact = false;
		return false;
	}
}
