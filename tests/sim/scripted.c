/* The scripted library of scripted.h, and the daemon's end of its socket. */
#include "tests/sim/scripted.h"

#include "daemon/core/registration.h"

#define RECONNECT_INTERVAL (100 * MSEC)

unsigned long scripted_messages;
static struct list programs = { &programs, &programs };

void __wrap_io_client_send(struct client *client, const struct broker_message *message);
void __wrap_io_client_close(struct client *client);
bool __wrap_io_client_alive(struct core *core, const struct identity *identity);

static void post(struct mailbox *mailbox, const struct broker_message *message)
{
	uint8_t bytes[BROKER_MESSAGE_MAX];
	int size = broker_encode(message, bytes, sizeof(bytes));

	REQUIRE(size > 0, "a broker message of type %u cannot be encoded", message->type);
	trace("broker type %u %.8s attempt %u %s", message->type, id_format(&message->end.id).text,
	      message->attempt, fault_reason_id(&message->fault));
	mailbox_post(mailbox, bytes, size);
}

void __wrap_io_client_send(struct client *client, const struct broker_message *message)
{
	post(&((struct program *)client->io)->to_library, message);
}

/* Whatever is on its way, in either direction, is lost. */
void __wrap_io_client_close(struct client *client)
{
	struct program *program = client->io;

	program->client = NULL;
	program->welcomed = false;
	mailbox_close(&program->to_daemon);
	mailbox_close(&program->to_library);
	timer_start(&program->connect, latency());
}

bool __wrap_io_client_alive(struct core *core UNUSED, const struct identity *identity)
{
	list_each(program, &programs, struct program, node)
		if (program->identity.pid == identity->pid)
			return true;
	return false;
}

void program_send(struct program *program, struct broker_message message)
{
	if (program->welcomed)
		post(&program->to_daemon, &message);
}

void program_lose_socket(struct program *program)
{
	if (program->client)
		client_lost(program->client);
}

void script_qp_announce(struct script_qp *qp)
{
	struct broker_message message = {
		.type = qp->matched ? BROKER_CONNECTION : BROKER_ADOPT,
		.end = qp->end,
		.attempt = qp->attempt,
		.claim = qp->claim,
		.params = qp->params,
		.device_id = qp->matched ? 0 : qp->nic->device_index + 1,
		.device_port = 1,
		.obstacle = qp->obstacle,
		.fault = qp->fault,
		.binding = qp->binding,
		.accepted = true,
		.ready = qp->ready,
		.generation = qp->generation,
		.qpn = qp->claim.qpn,
	};

	qp->announced = true;
	TEXT_COPY(message.device, qp->nic->device);
	TEXT_COPY(message.host, address_format(&qp->claim.remote).text);
	program_send(qp->program, message);
}

void script_qp_fail(struct script_qp *qp, struct fault fault)
{
	qp->fault = fault;
	qp->ready = false;
	program_send(qp->program, (struct broker_message){ .type = BROKER_FAULT,
							   .end = qp->end,
							   .attempt = qp->attempt,
							   .fault = fault,
							   .flushes = 3 });
}

void script_qp_close(struct script_qp *qp, struct fault why)
{
	qp->closing = why;
	program_send(qp->program,
		     (struct broker_message){ .type = BROKER_CLOSE, .end = qp->end, .fault = why });
}

static void describe(struct script_qp *qp)
{
	if (qp->closing.reason)
		script_qp_close(qp, qp->closing);
	else
		script_qp_announce(qp);
}

static void register_all(struct program *program)
{
	program->welcomed = true;
	list_each(qp, &program->qps, struct script_qp, node)
		if (qp->announced && !qp->ending.reason)
			describe(qp);
	program_send(program, (struct broker_message){ .type = BROKER_SYNCED });
}

static void answer(struct script_qp *qp, enum broker_type type)
{
	program_send(qp->program, (struct broker_message){ .type = type,
							   .end = qp->end,
							   .attempt = qp->attempt,
							   .qp = { .qpn = 1, .reads = 1 } });
}

static void take(struct script_qp *qp, const struct broker_message *message)
{
	switch (message->type) {
	case BROKER_MATCHED:
		REQUIRE(!qp->matched, "a QP was matched twice");
		qp->matched = true;
		qp->end.id = message->matched;
		qp->binding = message->binding;
		qp->exact = message->exact;
		describe(qp);
		break;
	case BROKER_PREPARE:
	case BROKER_DOWN:
		REQUIRE(qp->matched, "the daemon ended a QP that has no match");
		qp->ready = false;
		qp->attempt = message->attempt;
		if (message->type == BROKER_PREPARE)
			answer(qp, BROKER_PREPARED);
		break;
	case BROKER_ACTIVATE:
		answer(qp, BROKER_ACTIVATED);
		break;
	case BROKER_PROBE:
		answer(qp, BROKER_PROBED);
		break;
	case BROKER_PAUSE:
		answer(qp, BROKER_QUIET);
		break;
	case BROKER_COMMIT:
		REQUIRE(!message->holds_atomics, "an adopted QP was told to hold atomics back");
		qp->ready = true;
		qp->generation = message->generation;
		qp->binding = message->binding;
		break;
	case BROKER_PEER_KEY:
		REQUIRE(message->attempt == qp->attempt, "a key came for another attempt");
		qp->key = message->key;
		qp->keys++;
		break;
	case BROKER_CLOSED:
		qp->ending = message->fault;
	}
}

static void library_receive(struct mailbox *mailbox, const void *bytes, size_t size)
{
	struct program *program = owner_of(mailbox, struct program, to_library);
	struct broker_message message;

	scripted_messages++;
	REQUIRE(broker_decode(&message, bytes, size) > 0 && message.type != BROKER_BYE,
		"the daemon refused the library");
	if (message.type == BROKER_WELCOME)
		register_all(program);
	else if (message.type == BROKER_NUDGE)
		program_send(program, (struct broker_message){ .type = BROKER_AWAKE });
	else if (message.type == BROKER_LISTENING)
		program->listen_fault = message.fault;
	list_each(qp, &program->qps, struct script_qp, node)
		if (qp->end.role == message.end.role && id_equal(&qp->end.id, &message.end.id))
			take(qp, &message);
}

static void daemon_receive(struct mailbox *mailbox, const void *bytes, size_t size)
{
	scripted_messages++;
	client_receive(owner_of(mailbox, struct program, to_daemon)->client, bytes, size);
}

static bool always(struct mailbox *mailbox UNUSED)
{
	return true;
}

static void connect_to_daemon(void *owner)
{
	struct program *program = owner;

	if (!daemon_runs(program->host)) {
		timer_start(&program->connect, RECONNECT_INTERVAL);
		return;
	}
	program->client = client_accept(program->host->core, program, &program->identity);
	post(&program->to_daemon, &(struct broker_message){ .type = BROKER_HELLO,
							    .version_min = BROKER_VERSION_MIN,
							    .version_max = BROKER_VERSION_MAX,
							    .features = BROKER_FEATURES,
							    .token = program->identity.pid });
}

struct program *program_start(struct host *host, uint32_t uid)
{
	struct program *program = object_new(sizeof(*program));

	program->host = host;
	program->identity = (struct identity){ .uid = uid, .pid = 1 + random_below(INT32_MAX) };
	list_init(&program->node);
	list_init(&program->qps);
	list_append(&programs, &program->node);
	mailbox_open(&program->to_daemon, always, daemon_receive);
	mailbox_open(&program->to_library, always, library_receive);
	timer_init(&program->connect, &world.timers, connect_to_daemon, program);
	timer_start(&program->connect, latency());
	return program;
}

static struct script_qp *add_qp(struct program *program, struct nic *nic)
{
	struct script_qp *qp = object_new(sizeof(*qp));

	qp->program = program;
	qp->nic = nic;
	qp->params = (struct conn_params){ .mode = MODE_ADOPTED, .moves = true };
	qp->ready = true;
	qp->attempt = qp->generation = 1;
	system_random(&qp->end.id, sizeof(qp->end.id));
	list_init(&qp->node);
	list_append(&program->qps, &qp->node);
	return qp;
}

struct script_qp *script_qp_new(struct program *program, unsigned int nic)
{
	struct script_qp *qp = add_qp(program, &program->host->nics[nic]);
	struct ibv_context *context = model_open(qp->nic);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);

	qp->verbs = ibv_create_qp(ibv_alloc_pd(context),
				  &(struct ibv_qp_init_attr){ .send_cq = cq, .recv_cq = cq });
	model_qp(qp->verbs)->owner = program->identity.pid;
	qp->claim = (struct qp_claim){ .local = qp->nic->address,
				       .qpn = qp->verbs->qp_num,
				       .mtu = qp->nic->mtu };
	return qp;
}

struct script_qp *script_qp_forge(struct program *program, const struct script_qp *model)
{
	struct script_qp *qp = add_qp(program, &program->host->nics[model->nic->index]);

	qp->claim = model->claim;
	qp->end.role = model->end.role;
	return qp;
}

static void point_at(struct script_qp *qp, const struct script_qp *other)
{
	int order = memcmp(&qp->claim.local, &other->claim.local, sizeof(struct address));
	bool dials = order ? order < 0 : qp->claim.qpn < other->claim.qpn;

	qp->claim.remote = other->claim.local;
	qp->claim.remote_qpn = model_qp(qp->verbs)->attr.dest_qp_num = other->claim.qpn;
	qp->end.role = dials ? ROLE_DIALLER : ROLE_ACCEPTOR;
}

void script_qp_connect(struct script_qp *one, struct script_qp *other)
{
	point_at(one, other);
	point_at(other, one);
}

static void destroy_verbs(struct ibv_qp *verbs)
{
	struct ibv_qp copy = *verbs;

	ibv_destroy_qp(verbs);
	ibv_destroy_cq(copy.send_cq);
	ibv_dealloc_pd(copy.pd);
	ibv_close_device(copy.context);
}

void programs_end(void)
{
	struct program *program;

	while ((program = list_pop(&programs, struct program, node))) {
		program_lose_socket(program);
		timer_stop(&program->connect);
		list_each(qp, &program->qps, struct script_qp, node) {
			if (qp->verbs)
				destroy_verbs(qp->verbs);
			object_free(qp);
		}
		object_free(program);
	}
}
