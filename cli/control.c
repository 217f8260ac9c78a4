/* Sends requests to the control socket, and reads and checks the replies. */
#include "cli/control.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/base/system.h"

json_object *request_new(const char *command)
{
	json_object *request = json_object_new_object();

	json_add_text(request, "command", command);
	return request;
}

static void set_timeout(int fd, int option, usec_t time)
{
	struct timeval timeout = { time / SECOND, time % SECOND };

	setsockopt(fd, SOL_SOCKET, option, &timeout, sizeof(timeout));
}

/* Returns the connected socket, or a negative errno. */
static int connect_to_daemon(struct sockaddr_un *address, usec_t timeout)
{
	int error = system_socket_address(address, CONTROL_SOCKET);
	int fd = error ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return error ? error : -errno;
	set_timeout(fd, SO_SNDTIMEO, timeout);
	if (!connect(fd, (struct sockaddr *)address, sizeof(*address)))
		return fd;
	error = -errno;
	close(fd);
	return error;
}

void control_send(FILE *stream, json_object *request)
{
	const char *text = json_render(json_finish(request), false);

	require_memory(text);
	/* If sending fails, the daemon has closed the socket, and its refusal can still be read. */
	if (text && stream && send(fileno(stream), text, strlen(text), MSG_NOSIGNAL) >= 0)
		send(fileno(stream), "\n", 1, MSG_NOSIGNAL);
	json_object_put(request);
}

/* Frees the request. Returns the stream's fd, or a negative errno. */
static int send_request(json_object *request, struct sockaddr_un *address, usec_t timeout,
			FILE **stream)
{
	int fd = connect_to_daemon(address, timeout);

	*stream = fd < 0 ? NULL : fdopen(fd, "r");
	require_memory(fd < 0 || *stream);
	control_send(*stream, request);
	return fd;
}

int control_open(json_object *request, FILE **stream)
{
	struct sockaddr_un address = { 0 };
	int fd = send_request(request, &address, REPLY_TIMEOUT_S * SECOND, stream);

	if (*stream)
		return EXIT_FINE;
	if (fd == -ENOENT || fd == -ECONNREFUSED)
		return complain(EXIT_NO_DAEMON, "rdmad is not running: nothing answers at %s",
				address.sun_path);
	return complain(EXIT_NO_DAEMON, "cannot reach rdmad at %s: %s", address.sun_path,
			strerror(-fd));
}

bool control_daemon_listens(void)
{
	struct sockaddr_un address;
	int fd = connect_to_daemon(&address, REPLY_TIMEOUT_S * SECOND);

	if (fd >= 0)
		close(fd);
	/* EAGAIN means that the backlog is full. */
	return fd >= 0 || fd == -EAGAIN;
}

static int check_reply(json_object *reply)
{
	json_object *error = get(reply, "error");

	if (!json_object_is_type(reply, json_type_object))
		return complain(EXIT_NO_DAEMON, "rdmad's reply is not a JSON object");
	if (!get_is(reply, "ok", "false"))
		return EXIT_FINE;
	return complain(get_is(error, "code", "bad_request") || get_is(error, "code", "bad_json") ||
					get_is(error, "code", "too_long")
				? EXIT_USAGE
				: EXIT_NOT_FINE,
			"%s", get_text(error, "message").text);
}

/* Returns 0, -EAGAIN or -ECONNRESET. A line that is not JSON gives NULL. */
static int read_line(FILE *stream, usec_t timeout, json_object **line)
{
	char *text = NULL;
	size_t room = 0;
	ssize_t length;
	int error = 0;

	*line = NULL;
	set_timeout(fileno(stream), SO_RCVTIMEO, timeout);
	errno = 0;
	length = getline(&text, &room, stream);
	if (length > 0 && text[length - 1] == '\n')
		*line = json_tokener_parse(text);
	else
		error = errno == EAGAIN ? -EAGAIN : -ECONNRESET;
	free(text);
	return error;
}

int control_try(json_object *request, usec_t timeout, json_object **reply)
{
	usec_t deadline = system_now() + timeout;
	struct sockaddr_un address;
	FILE *stream;
	int result = send_request(request, &address, timeout, &stream);

	*reply = NULL;
	if (!stream)
		return result;
	result = read_line(stream, MAX(deadline - system_now(), 1), reply);
	fclose(stream);
	return result || *reply ? result : -EBADMSG;
}

int control_read(FILE *stream, int timeout_s, json_object **line)
{
	int error = read_line(stream, timeout_s * SECOND, line), status;

	if (!error)
		status = check_reply(*line);
	else if (error == -EAGAIN)
		status = complain(EXIT_NO_DAEMON,
				  "rdmad did not answer within %d s; is it stopped?", timeout_s);
	else
		status = complain(EXIT_NO_DAEMON, "rdmad closed the connection");
	if (status) {
		json_object_put(*line);
		*line = NULL;
	}
	return status;
}

int control_ask(json_object *request, int timeout_s, json_object **reply)
{
	FILE *stream;
	int status = control_open(request, &stream);

	*reply = NULL;
	if (!stream)
		return status;
	status = control_read(stream, timeout_s, reply);
	fclose(stream);
	if (*reply)
		json_object_object_del(*reply, "ok");
	return status;
}

int control_print(json_object *reply, const struct arguments *arguments,
		  void (*print)(json_object *reply), bool (*is_fine)(json_object *reply))
{
	int status;

	if (arguments->json)
		print_json(reply, false);
	else
		print(reply);
	status = is_fine(reply) ? EXIT_FINE : EXIT_NOT_FINE;
	json_object_put(reply);
	return status;
}

int control_report(json_object *request, const struct arguments *arguments,
		   void (*print)(json_object *reply), bool (*is_fine)(json_object *reply))
{
	json_object *reply;
	int status = control_ask(request, REPLY_TIMEOUT_S, &reply);

	return status ? status : control_print(reply, arguments, print, is_fine);
}
