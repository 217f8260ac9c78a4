/* Stands in for the client library. It has no QPs, so it grants every daemon request at once. */
#include <infiniband/verbs.h>
#include <string.h>

#include "daemon/core/registration.h"
#include "tests/bench/core/model.h"

#define PORT 7000

/* The dialler's end of a connection. Its index is in the connection's id. */
struct member {
	struct node *dialler;
	uint32_t attempt;
	uint8_t rail;
	bool moves, ready, busy;
};

static struct member *members;
static bool all_to_all;
static unsigned int member_count, movers, ready_on[RAILS];

static struct end end_of(unsigned int index)
{
	struct end end = { .id.bytes[15] = 1, .role = ROLE_DIALLER };

	memcpy(end.id.bytes, &index, sizeof(index));
	return end;
}

static unsigned int index_of(const struct end *end)
{
	unsigned int index;

	memcpy(&index, end->id.bytes, sizeof(index));
	return index;
}

static struct conn_params params_for(unsigned int index)
{
	return (struct conn_params){ .mode = members[index].moves ? MODE_MANAGED : MODE_RAW,
				     .moves = members[index].moves,
				     .ack_timeout = PARAM_DEFAULT,
				     .retry_count = PARAM_DEFAULT,
				     .rnr_retry = PARAM_DEFAULT,
				     .rnr_timer = PARAM_DEFAULT };
}

static void to_daemon(void *object, const void *bytes, size_t size)
{
	struct node *node = object;

	if (!node->client)
		node->client = client_accept(node->core, node, &(struct identity){ .pid = 1 });
	REQUIRE(node->client, "out of memory");
	client_receive(node->client, bytes, size);
}

static void transmit(struct node *called, delivery *deliver, struct node *node,
		     const struct broker_message *message)
{
	uint8_t bytes[BROKER_MESSAGE_MAX];
	int size = broker_encode(message, bytes, sizeof(bytes));

	REQUIRE(size > 0, "a broker message of type %u cannot be encoded", message->type);
	post(called, deliver, node, bytes, size);
}

static void tell(struct node *node, struct broker_message message)
{
	transmit(node, to_daemon, node, &message);
}

static void set_ready(struct member *member, bool ready)
{
	ready_on[member->rail] += ready - member->ready;
	member->ready = ready;
}

static void follow_at_dialler(const struct broker_message *message)
{
	struct member *member = &members[index_of(&message->end)];

	if (message->type == BROKER_PREPARE || message->type == BROKER_DOWN)
		set_ready(member, false);
	model.totals.attempts += message->type == BROKER_PREPARE;
	if (message->type != BROKER_COMMIT)
		return;
	model.totals.successes++;
	member->attempt = message->attempt;
	member->rail = fabric_rail_at(&message->binding.local);
	set_ready(member, true);
}

static void accept_request(struct node *node, const struct broker_message *request)
{
	tell(node, (struct broker_message){ .type = BROKER_CONNECTION,
					    .end = request->end,
					    .port = PORT,
					    .listener = request->listener,
					    .params = params_for(index_of(&request->end)),
					    .binding = request->binding,
					    .accepted = true });
}

/* A real library says this after a while, and only once it has been asked. */
static void report_idle(struct node *node, const struct broker_message *commit)
{
	if (!members[index_of(&commit->end)].busy)
		tell(node, (struct broker_message){ .type = BROKER_IDLE,
						    .end = commit->end,
						    .attempt = commit->attempt });
}

static void to_library(void *object, const void *bytes, size_t size)
{
	static const uint8_t answers[UINT8_MAX + 1] = {
		[BROKER_PREPARE] = BROKER_PREPARED, [BROKER_ACTIVATE] = BROKER_ACTIVATED,
		[BROKER_PROBE] = BROKER_PROBED,	    [BROKER_PAUSE] = BROKER_QUIET,
		[BROKER_NUDGE] = BROKER_AWAKE,
	};
	struct node *node = object;
	struct broker_message message;

	REQUIRE(broker_decode(&message, bytes, size) >= 0, "a broker message cannot be decoded");
	REQUIRE(message.type != BROKER_CLOSED && message.type != BROKER_BYE,
		"node %u closed a connection: %s", node->index, fault_reason_id(&message.fault));
	if (message.end.id.bytes[15] && message.end.role == ROLE_DIALLER)
		follow_at_dialler(&message);
	if (message.type == BROKER_COMMIT && all_to_all)
		report_idle(node, &message);
	else if (message.type == BROKER_REQUEST)
		accept_request(node, &message);
	else if (answers[message.type])
		tell(node,
		     (struct broker_message){ .type = answers[message.type],
					      .end = message.end,
					      .attempt = message.attempt,
					      .qp = { .qpn = 1, .reads = 1, .exact = true } });
}

void io_client_send(struct client *client, const struct broker_message *message)
{
	transmit(NULL, to_library, client->io, message);
}

void io_client_close(struct client *client UNUSED)
{
	die("a daemon hung up on its library");
}

bool io_client_has_unread_input(const struct client *client UNUSED)
{
	die("two libraries want one port");
}

bool io_client_alive(struct core *core UNUSED, const struct identity *identity UNUSED)
{
	return true;
}

int io_qp_check_owner(struct core *core UNUSED, const struct identity *process UNUSED,
		      const struct rail *rail UNUSED, uint32_t qpn UNUSED,
		      uint32_t *remote_qpn UNUSED)
{
	die("a library announces a program's own QP");
}

unsigned int io_ipoib_neighbours(struct core *core UNUSED, struct address *addresses UNUSED,
				 unsigned int most UNUSED)
{
	die("a QP is on InfiniBand");
}

int io_port_query(struct core *core UNUSED, struct port_query *owner UNUSED,
		  const struct rail *rail UNUSED, const struct address *remote UNUSED,
		  struct cm_id **cm_id UNUSED)
{
	die("a QP is on InfiniBand");
}

bool io_port_retransmits(struct core *core UNUSED, const struct rail *rail UNUSED,
			 usec_t within UNUSED)
{
	return false;
}

bool io_link_is_down(const struct rail *rail UNUSED)
{
	return false;
}

bool io_port_drops_sends(struct core *core UNUSED, const struct rail *rail UNUSED)
{
	return false;
}

int io_port_read_packets(struct core *core UNUSED, unsigned int reader UNUSED,
			 const struct rail *rail UNUSED)
{
	return -1;
}

void libraries_start(unsigned int connections)
{
	member_count = connections;
	members = allocate(connections * sizeof(*members));
	for (struct node *node = model.nodes; node < model.nodes + model.node_count; node++) {
		tell(node, (struct broker_message){ .type = BROKER_HELLO,
						    .version_min = BROKER_VERSION_MIN,
						    .version_max = BROKER_VERSION_MAX,
						    .token = 1 });
		tell(node, (struct broker_message){ .type = BROKER_LISTEN,
						    .end.id.bytes[0] = 1,
						    .port = PORT,
						    .backlog = BACKLOG_MAX });
		tell(node, (struct broker_message){ .type = BROKER_SYNCED });
	}
}

static void dial(unsigned int index, struct node *from, struct address to, bool moves)
{
	struct broker_message message = { .type = BROKER_CONNECTION,
					  .end = end_of(index),
					  .port = PORT };

	members[index] = (struct member){ .dialler = from, .moves = moves };
	message.params = params_for(index);
	TEXT_COPY(message.host, address_format(&to).text);
	tell(from, message);
	movers += moves;
}

void libraries_connect(void)
{
	unsigned int peers = model.node_count - 1;

	for (unsigned int i = 0; i < member_count; i++)
		dial(i, model.nodes, fabric_address(&model.nodes[1 + i % peers], 0), i / peers % 2);
}

void libraries_connect_all_to_all(void)
{
	unsigned int index = 0;

	all_to_all = true;
	for (struct node *peer = model.nodes + 1; peer < model.nodes + model.node_count; peer++)
		for (unsigned int rail = 0; rail < model.rail_count; rail++) {
			dial(index++, model.nodes, fabric_address(peer, rail), true);
			dial(index++, peer, fabric_address(model.nodes, rail), true);
		}
}

void libraries_set_traffic(unsigned int rail, unsigned int peers)
{
	for (unsigned int i = 0; i < member_count && peers; i++) {
		if (members[i].dialler != model.nodes || members[i].rail != rail)
			continue;
		members[i].busy = true;
		tell(model.nodes, (struct broker_message){ .type = BROKER_BUSY,
							   .end = end_of(i),
							   .attempt = members[i].attempt });
		peers--;
	}
}

void libraries_report_failures(void)
{
	struct fault fault = { .reason = REASON_COMPLETION, .status = IBV_WC_RETRY_EXC_ERR };

	for (unsigned int i = 0; i < member_count; i++)
		if (members[i].ready && !members[i].rail)
			tell(members[i].dialler,
			     (struct broker_message){ .type = BROKER_FAULT,
						      .end = end_of(i),
						      .attempt = members[i].attempt,
						      .fault = fault });
}

unsigned int libraries_ready(void)
{
	unsigned int count = 0;

	for (unsigned int rail = 0; rail < RAILS; rail++)
		count += ready_on[rail];
	return count;
}

unsigned int libraries_ready_on(unsigned int rail)
{
	return ready_on[rail];
}

unsigned int libraries_movers(void)
{
	return movers;
}
