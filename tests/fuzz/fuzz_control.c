/*
 * Fuzzes the control socket, through a real socket in front of the daemon's own code. Whatever is
 * sent, every line that comes back must be a JSON object in printable text. The daemon has no
 * device, and no request can reach outside the process.
 */
#include <errno.h>
#include <event2/buffer.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/control/session.h"
#include "daemon/core/path/peer_socket.h"
#include "daemon/io/tcp_stream.h"
#include "lib/base/system.h"
#include "tests/fuzz/fuzz.h"

#define IDLE_TURNS 8

static const struct config_source source = { .file = "/dev/null" };
static struct config config;
static struct daemon the_daemon = { .config = &config, .config_source = &source };
static char run_folder[] = "/tmp/rdmad-fuzz.XXXXXX";

/* The linker redirects these calls here, because a fuzzed request can name any host. */
int __wrap_io_peer_dial(void);
int __wrap_io_lookup_start(void);
int __wrap_posix_spawn(void);
void __wrap_devices_rescan(void);
int __wrap_tcp_stream_dial(void);

int __wrap_io_peer_dial(void)
{
	return -ENETUNREACH;
}

int __wrap_io_lookup_start(void)
{
	return -EBUSY;
}

int __wrap_posix_spawn(void)
{
	return EAGAIN;
}

int __wrap_tcp_stream_dial(void)
{
	return -ENETUNREACH;
}

void __wrap_devices_rescan(void)
{
}

static void check_lines(struct evbuffer *replies)
{
	size_t length;
	char *line;

	while ((line = evbuffer_readln(replies, &length, EVBUFFER_EOL_LF))) {
		json_object *reply = json_tokener_parse(line);

		ENSURE(is_plain(line, length, false) &&
		       json_object_is_type(reply, json_type_object));
		ENSURE(json_object_object_get(reply, "ok") ||
		       json_object_object_get(reply, "type"));
		json_object_put(reply);
		free(line);
	}
}

static void read_replies(int fd)
{
	struct evbuffer *replies = evbuffer_new();

	for (int idle = 0; idle < IDLE_TURNS; idle++) {
		event_base_loop(the_daemon.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
		if (evbuffer_read(replies, fd, -1) > 0)
			idle = 0;
		check_lines(replies);
	}
	evbuffer_free(replies);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	struct sockaddr_un address;

	ENSURE(!control_start(&the_daemon) && !system_socket_address(&address, CONTROL_SOCKET));
	ENSURE(!connect(fd, (struct sockaddr *)&address, sizeof(address)));
	ENSURE(send(fd, bytes, size, 0) == (ssize_t)size && !shutdown(fd, SHUT_WR));
	read_replies(fd);
	control_stop(&the_daemon);
	user_schedulers_stop(&the_daemon);
	close(fd);
	return 0;
}

static void remove_run_folder(void)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/ledger", run_folder);
	unlink(path);
	snprintf(path, sizeof(path), "%s/ports.json", run_folder);
	unlink(path);
	rmdir(run_folder);
}

static void start_daemon(void)
{
	static const struct inventory nothing;
	struct record record = {
		.type = RECORD_CONNECTION,
		.owner = { .uid = getuid(), .pid = getpid() },
		.end = { .id = { { 0xab, 0xcd } } },
		.binding = { .boot = { { 2 } } },
	};

	ENSURE(mkdtemp(run_folder) && !setenv("RDMAD_RUN_DIR", run_folder, true));
	atexit(remove_run_folder);
	config_init(&config);
	the_daemon.base = event_base_new();
	the_daemon.core = core_new(&the_daemon, &config.settings, &(struct id){ { 1 } }, "fuzz");
	ENSURE(the_daemon.base && the_daemon.core && !metrics_start(&the_daemon) &&
	       !state_file_start(&the_daemon) && !http_start(&the_daemon) &&
	       !blocking_calls_start(&the_daemon) && !reload_start(&the_daemon) &&
	       !helpers_start(&the_daemon) && !tcp_streams_start(&the_daemon));
	core_set_inventory(the_daemon.core, &nothing);
	ENSURE(!health_start(&the_daemon) && !core_restore(the_daemon.core, NO_SLOT, &record));
}

void fuzz_seeds(void)
{
	static const char *const commands[] = { "status", "show",      "devices", "peers",
						"events", "reconnect", "metrics", "reload",
						"ping",	  "examine",   "drain",	  "health",
						"order" };

	start_daemon();
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		char request[256];

		snprintf(
			request, sizeof(request),
			"{\"command\": \"%s\", \"id\": \"abcd\", \"host\": \"192.0.2.1\", "
			"\"examiner\": \"192.0.2.2\", "
			"\"device\": \"rxe0\", \"timeout_ms\": 5, \"snapshot\": true, \"text\": true}\n",
			commands[i]);
		seed_add_text(request);
	}
	seed_add_text(
		"{\"command\":\"status\",\"closed\":true}\n"
		"{\"command\":\"reconnect\",\"all\":true}\r\n\n{\"command\":\"\\u001b\\u0000\"}");
}
