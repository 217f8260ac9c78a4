/*
 * rdmactl pipe: parses the arguments and sets up the managed connection. The two ends exchange a
 * greeting as private data, and transfer.c then copies the stream.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/output.h"
#include "cli/pipe/transfer.h"

static const char usage[] =
	"Usage: rdmactl pipe --listen PORT [OPTION...]\n"
	"       rdmactl pipe HOST PORT [OPTION...]\n"
	"Copies standard input at the dialling end to standard output at the listening end, over a\n"
	"managed connection. It waits out any outage. Both ends exit with 0 only if every byte was\n"
	"written, and their hashes of the bytes agree. Progress, and the JSON summary, go to\n"
	"standard error.\n\n"
	"  -l, --listen PORT  wait for one sender\n";

#define MAGIC "rdmactl pipe 1"
#define FEATURE_HASH 1U

/* The private data that each end sends. A later version may append fields. */
struct greeting {
	char magic[16];
	uint32_t buffer_size;
	uint32_t features; /* the first version's greeting ends before this */
};

static int report_library_error(int error)
{
	return complain(error == -EHOSTDOWN ? EXIT_NO_DAEMON : EXIT_NOT_FINE, "%s",
			rdmac_last_error());
}

/* Returns whether the greeting comes from rdmactl pipe. */
static bool read_greeting(struct transfer *transfer, const void *bytes, size_t size)
{
	struct greeting greeting = { 0 };

	if (size < offsetof(struct greeting, features))
		return false;
	memcpy(&greeting, bytes, MIN(size, sizeof(greeting)));
	transfer->peer_buffer_size = ntohl(greeting.buffer_size);
	transfer->peer_hashes = ntohl(greeting.features) & FEATURE_HASH;
	return !memcmp(greeting.magic, MAGIC, sizeof(MAGIC)) && transfer->peer_buffer_size;
}

/* The buffers count against the memlock limit once for each device, so try smaller ones too. */
static int register_buffers(struct transfer *transfer, struct rdmac *client)
{
	static char buffers[BUFFERS * BUFFER_SIZE_MAX];
	int error = -ENOMEM;

	transfer->buffers = buffers;
	for (uint32_t size = BUFFER_SIZE_MAX; error == -ENOMEM && size >= BUFFER_SIZE_MIN;
	     size /= 4) {
		transfer->buffer_size = size;
		error = rdmac_reg_mr(rdmac_default_domain(client), buffers, (size_t)BUFFERS * size,
				     IBV_ACCESS_LOCAL_WRITE, &transfer->mr);
	}
	return error;
}

static int make_options(const struct transfer *transfer, struct rdmac_options **options)
{
	struct greeting greeting = { MAGIC, htonl(transfer->buffer_size), htonl(FEATURE_HASH) };
	int error = rdmac_options_new(options);

	if (!error)
		error = rdmac_options_set(*options, RDMAC_OPT_MANAGED, 1);
	if (!error)
		error = rdmac_options_set(*options, RDMAC_OPT_LINGER_MS, RDMAC_FOREVER);
	return error ? error
		     : rdmac_options_set_private_data(*options, &greeting, sizeof(greeting));
}

static int await_sender(struct transfer *transfer, struct rdmac *client, uint16_t port,
			const struct rdmac_options *options)
{
	struct rdmac_listener *listener = NULL;
	struct rdmac_request *request;
	int error = rdmac_listen(client, port, options, &listener);

	while (!error && !transfer->conn &&
	       !(error = rdmac_next_request(listener, RDMAC_FOREVER, &request))) {
		size_t size;
		const void *greeting = rdmac_request_private_data(request, &size);

		if (!read_greeting(transfer, greeting, size)) {
			complain(0, "refused %s, which is not rdmactl pipe",
				 rdmac_request_peer(request));
			rdmac_reject(request, NULL, 0);
		} else if (rdmac_accept(request, NULL, &transfer->conn)) {
			complain(0, "%s; still listening", rdmac_last_error());
		}
	}
	rdmac_listener_free(listener);
	return error ? complain(EXIT_NOT_FINE, "%s", rdmac_last_error()) : EXIT_FINE;
}

static int dial(struct transfer *transfer, struct rdmac *client, const char *host, uint16_t port,
		const struct rdmac_options *options)
{
	struct greeting greeting;
	int result = rdmac_connect(client, host, port, options, &transfer->conn);

	if (!result)
		result = rdmac_conn_private_data(transfer->conn, &greeting, sizeof(greeting));
	if (result < 0)
		return complain(EXIT_NOT_FINE, "%s", rdmac_last_error());
	if (!read_greeting(transfer, &greeting, result))
		return complain(EXIT_NOT_FINE, "what listens on port %u there is not rdmactl pipe",
				port);
	return EXIT_FINE;
}

/* Listens if `host` is NULL, and otherwise dials. */
static int run_with(struct rdmac *client, XXH3_state_t *hash, const char *host, uint16_t port,
		    bool json)
{
	struct rdmac_options *options = NULL;
	struct transfer transfer = { .hash = hash };
	int status = register_buffers(&transfer, client);

	if (!status)
		status = make_options(&transfer, &options);
	if (status)
		status = report_library_error(status);
	else if (host)
		status = dial(&transfer, client, host, port, options);
	else
		status = await_sender(&transfer, client, port, options);
	rdmac_options_free(options);
	if (status)
		return status;

	transfer.progress = progress_begin(!json);
	status = host ? transfer_send(&transfer) : transfer_receive(&transfer);
	/*
	 * The receiver waits without limit, because its last answer may still need a recovery to
	 * arrive. A failed disconnect is ignored: both ends know the result.
	 */
	if (transfer.ended)
		rdmac_disconnect(transfer.conn, host ? 1000 : RDMAC_FOREVER);
	progress_summarise(&transfer.progress, transfer.conn, json, !status,
			   transfer.ended && transfer.peer_hashes);
	rdmac_conn_free(transfer.conn);
	return status;
}

static int run(int argc, char **argv)
{
	long port = 0;
	struct arguments arguments = {
		.usage = usage,
		.operand_name = "a host",
		.operand_optional = true,
		.takes_two = true,
		.options = { { "listen", 'l', .number = &port, .most = UINT16_MAX } },
	};
	int status = arguments_parse(&arguments, argc, argv);
	struct rdmac *client;
	XXH3_state_t *hash;
	char *rest;

	if (status != CARRY_ON)
		return status;
	if (port ? arguments.operand != NULL : !arguments.second)
		return complain(EXIT_USAGE,
				"pipe needs either --listen PORT, or a host and a port");
	if (arguments.second) {
		port = strtol(arguments.second, &rest, 10);
		if (*rest || port < 1 || port > UINT16_MAX)
			return complain(EXIT_USAGE,
					"a port is a number from 1 to 65535, not \"%s\"",
					arguments.second);
	}
	/* Otherwise a file that the library opens would get that descriptor number. */
	if (fcntl(arguments.operand ? STDIN_FILENO : STDOUT_FILENO, F_GETFD) < 0)
		return complain(EXIT_USAGE, "standard %s is closed",
				arguments.operand ? "input" : "output");
	signal(SIGPIPE, SIG_IGN);
	status = rdmac_open(&client);
	if (status)
		return report_library_error(status);
	hash = XXH3_createState();
	if (hash && XXH3_128bits_reset(hash) == XXH_OK)
		status = run_with(client, hash, arguments.operand, port, arguments.json);
	else
		status = complain(EXIT_NOT_FINE, "out of memory");
	XXH3_freeState(hash);
	rdmac_close(client);
	return status;
}

const struct command command_pipe = { "pipe", "copy a stream to another host, through any fault",
				      run };
