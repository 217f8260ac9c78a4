/* lab-shell's commands for clients, options, listeners, connections and events. */
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "shell.h"

static int do_use(void)
{
	shell.slot = &shell.slots[number(1) % SLOTS];
	return 0;
}

/* SLOT: shares that slot's connection, so as to hold a second lease on it. */
static int do_share(void)
{
	shell.slot->conn = shell.slots[number(1) % SLOTS].conn;
	return 0;
}

static int do_open(void)
{
	return rdmac_open(&shell.client);
}

static int do_open_start(void)
{
	return rdmac_open_start(&shell.client);
}

/* OPTION VALUE */
static int do_set(void)
{
	return rdmac_options_set(shell.options, number(1), number(2));
}

static int do_source(void)
{
	return rdmac_options_set_source(shell.options, word(1));
}

static int do_device(void)
{
	return rdmac_options_set_device(shell.options, word(1));
}

static int do_prefer(void)
{
	return rdmac_options_set_preferred_device(shell.options, word(1));
}

static int do_data(void)
{
	return rdmac_options_set_private_data(shell.options, word(1), strlen(word(1)));
}

/* Later connections go into a new domain. */
static int do_domain(void)
{
	must(rdmac_domain_new(shell.client, &shell.domain));
	return rdmac_options_set_domain(shell.options, shell.domain);
}

static int do_domain_free(void)
{
	return rdmac_domain_free(shell.domain);
}

/* Later connections go into a new group. */
static int do_group(void)
{
	must(rdmac_group_new(shell.client, shell.options, &shell.group));
	return rdmac_options_set_group(shell.options, shell.group);
}

static int do_listen(void)
{
	int error = rdmac_listen(shell.client, number(1), shell.options, &shell.listener);

	if (!error)
		reply_number("port", rdmac_listener_port(shell.listener));
	return error;
}

static int do_listen_start(void)
{
	return rdmac_listen_start(shell.client, number(1), shell.options, &shell.listener);
}

static int do_unlisten(void)
{
	rdmac_listener_free(shell.listener);
	shell.listener = NULL;
	return 0;
}

/* TIMEOUT */
static int do_request(void)
{
	int error = rdmac_next_request(shell.listener, number(1), &shell.request);
	const void *data;
	size_t size;

	if (error)
		return error;
	data = rdmac_request_private_data(shell.request, &size);
	reply_json("peer", quote(rdmac_request_peer(shell.request)).text);
	reply_json("data", quote_bytes(data, size).text);
	return 0;
}

static int do_accept(void)
{
	return rdmac_accept(shell.request, shell.options, &shell.slot->conn);
}

static int do_reject(void)
{
	return rdmac_reject(shell.request, word(1), strlen(word(1)));
}

/* HOST PORT */
static int do_connect(void)
{
	return rdmac_connect(shell.client, word(1), number(2), shell.options, &shell.slot->conn);
}

static int do_connect_start(void)
{
	return rdmac_connect_start(shell.client, word(1), number(2), shell.options,
				   &shell.slot->conn);
}

static int do_info(void)
{
	char id[RDMAC_ID_SIZE], data[RDMAC_PRIVATE_DATA_MAX];
	int size = must(rdmac_conn_private_data(shell.slot->conn, data, sizeof(data)));

	must(rdmac_conn_id(shell.slot->conn, id));
	reply_json("id", quote(id).text);
	reply_json("data", quote_bytes(data, size).text);
	reply_number("state", rdmac_conn_state(shell.slot->conn));
	return 0;
}

static int do_conn_info(void)
{
	struct rdmac_conn_info info;

	must(rdmac_conn_info(shell.slot->conn, &info, sizeof(info)));
	reply_json("device", quote(info.device).text);
	reply_json("peer_device", quote(info.peer_device).text);
	reply_json("local_address", quote(info.local_address).text);
	reply_number("port_num", info.port_num);
	reply_number("qp_num", info.qp_num);
	reply_number("generation", info.generation);
	reply_number("recoveries", info.recoveries);
	reply_number("redials", info.redials);
	reply_number("sent_bytes", info.sent_bytes);
	reply_number("received_bytes", info.received_bytes);
	reply_number("outstanding_sends", info.outstanding_sends);
	return 0;
}

/* TIMEOUT */
static int do_disconnect(void)
{
	return rdmac_disconnect(shell.slot->conn, number(1));
}

static int do_abort(void)
{
	return rdmac_abort(shell.slot->conn);
}

/* TIMEOUT: prints the next event, on a line of its own. */
static int do_event(void)
{
	struct rdmac_event *event;
	int error = rdmac_next_event(shell.client, number(1), &event);

	if (error)
		return error;
	say_event(event);
	rdmac_event_free(event);
	return 0;
}

/* event|listener|lease TIMEOUT: gives 1 if that fd becomes readable. */
static int do_readable(void)
{
	struct pollfd fd = { .events = POLLIN };

	if (!strcmp(word(1), "event"))
		fd.fd = rdmac_event_fd(shell.client);
	else if (!strcmp(word(1), "listener"))
		fd.fd = rdmac_listener_fd(shell.listener);
	else
		fd.fd = rdmac_lease_fd(shell.slot->lease);
	return fd.fd < 0 ? fd.fd : poll(&fd, 1, number(2));
}

/* UID */
static int do_setuid(void)
{
	return setuid(number(1));
}

/* [free]: the child tries the handles that it inherited, frees them if asked, and lives on. */
static int do_fork(void)
{
	struct rdmac_lease *lease;
	struct rdmac_event *event;
	struct rdmac *own;
	int acquired, read, aborted;
	pid_t pid = fork();

	if (pid)
		return pid;
	acquired = rdmac_acquire(shell.slot->conn, 0, &lease);
	read = rdmac_next_event(shell.client, 0, &event);
	aborted = rdmac_abort(shell.slot->conn);
	if (!strcmp(word(1), "free")) {
		rdmac_release(shell.slot->lease);
		rdmac_conn_free(shell.slot->conn);
		rdmac_close(shell.client);
	}
	say("child", "\"acquire\": %d, \"next_event\": %d, \"abort\": %d, \"open\": %d", acquired,
	    read, aborted, rdmac_open(&own));
	for (;;)
		pause();
}

const struct verb setup_verbs[] = {
	{ "use", do_use },
	{ "share", do_share },
	{ "open", do_open },
	{ "open_start", do_open_start },
	{ "set", do_set },
	{ "source", do_source },
	{ "device", do_device },
	{ "prefer", do_prefer },
	{ "data", do_data },
	{ "domain", do_domain },
	{ "domain_free", do_domain_free },
	{ "group", do_group },
	{ "listen", do_listen },
	{ "listen_start", do_listen_start },
	{ "unlisten", do_unlisten },
	{ "request", do_request },
	{ "accept", do_accept },
	{ "reject", do_reject },
	{ "connect", do_connect },
	{ "connect_start", do_connect_start },
	{ "info", do_info },
	{ "conn_info", do_conn_info },
	{ "disconnect", do_disconnect },
	{ "abort", do_abort },
	{ "event", do_event },
	{ "readable", do_readable },
	{ "setuid", do_setuid },
	{ "fork", do_fork },
	{ NULL, NULL },
};
