/* Frames, sends and receives the messages of a probe run. */
#include "lib/doctor/probe/session.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"
#include "lib/protocol/peer.h"

/* This is longer than any one step of the other side takes. */
#define SILENCE_MAX (5 * SECOND)

bool poll_until(struct pollfd *fds, size_t count, usec_t deadline)
{
	int ready;

	do
		ready = poll(fds, count, MAX(deadline - system_now() + MSEC - 1, 0) / MSEC);
	while (ready < 0 && errno == EINTR);
	return ready > 0;
}

bool doctor_session_is_broken(const struct doctor_session *session)
{
	return session->problem[0];
}

bool doctor_session_fail(struct doctor_session *session, const char *format, ...)
{
	va_list arguments;

	if (doctor_session_is_broken(session))
		return false;
	va_start(arguments, format);
	vsnprintf(session->problem, sizeof(session->problem), format, arguments);
	va_end(arguments);
	return false;
}

static bool move_bytes(struct doctor_session *session, short direction, void *bytes, size_t size,
		       int flags)
{
	usec_t deadline = MIN(session->deadline, system_now() + SILENCE_MAX);
	struct pollfd fd = { session->fd, direction, 0 };

	for (size_t done = 0; done < size && !doctor_session_is_broken(session);) {
		uint8_t *at = (uint8_t *)bytes + done;
		ssize_t moved = direction == POLLIN ? recv(fd.fd, at, size - done, MSG_DONTWAIT)
						    : send(fd.fd, at, size - done,
							   flags | MSG_DONTWAIT | MSG_NOSIGNAL);

		if (moved > 0)
			done += moved;
		else if (!moved || errno != EAGAIN)
			doctor_session_fail(session, "%s",
					    moved ? strerror(errno) : "it closed the connection");
		else if (system_now() >= deadline || !poll_until(&fd, 1, deadline))
			doctor_session_fail(session, "it did not answer in time");
	}
	return !doctor_session_is_broken(session);
}

/* Either host's daemon may have refused the run, for a cause that its BYE names. */
static bool is_refusal(struct doctor_session *session, const uint8_t *bytes, size_t size)
{
	struct peer_message bye;
	struct rails rails;

	if (bytes[0] != PEER_BYE || peer_message_decode(&bye, &rails, bytes, size) < 0 ||
	    !fault_is_refusal(&bye.fault))
		return false;
	session->refused = true;
	bye.fault = fault_mirror(bye.fault);
	doctor_session_fail(session, "%s", fault_describe(&bye.fault).text);
	return true;
}

uint8_t *doctor_session_read(struct doctor_session *session, size_t max, size_t *size)
{
	uint8_t *bytes = NULL;
	uint32_t length = 0;

	if (!move_bytes(session, POLLIN, &length, sizeof(length), 0))
		return NULL;
	*size = ntohl(length);
	if (*size && *size <= max)
		bytes = malloc(*size);
	if (bytes && move_bytes(session, POLLIN, bytes, *size, 0) &&
	    !is_refusal(session, bytes, *size))
		return bytes;
	doctor_session_fail(session, "it sent a message of %zu bytes", *size);
	free(bytes);
	return NULL;
}

static bool send_frame(struct doctor_session *session, uint8_t type, const void *rest, size_t size)
{
	uint32_t length = htonl(size + 1);
	uint8_t head[sizeof(length) + 1];

	memcpy(head, &length, sizeof(length));
	head[sizeof(length)] = type;
	return move_bytes(session, POLLOUT, head, sizeof(head), size ? MSG_MORE : 0) &&
	       move_bytes(session, POLLOUT, (void *)rest, size, 0);
}

bool doctor_session_send(struct doctor_session *session, const struct message *message)
{
	uint8_t bytes[MESSAGE_SIZE_MAX];
	int size = message_encode(message, bytes, sizeof(bytes));

	return size > 0 ? send_frame(session, bytes[0], bytes + 1, size - 1)
			: doctor_session_fail(session, "our own message was not valid");
}

bool doctor_session_expect(struct doctor_session *session, enum message_type type,
			   struct message *message)
{
	size_t size;
	uint8_t *bytes = doctor_session_read(session, MESSAGE_SIZE_MAX, &size);
	bool valid = bytes && message_decode(message, bytes, size) >= 0 && message->type == type;

	free(bytes);
	return valid || doctor_session_fail(session, "it sent a malformed message");
}

bool doctor_session_exchange(struct doctor_session *session, struct message *message)
{
	uint8_t count = message->count;

	return doctor_session_send(session, message) &&
	       doctor_session_expect(session, message->type, message) &&
	       (message->count == count ||
		doctor_session_fail(session, "its message does not match the plan"));
}

bool doctor_session_send_facts(struct doctor_session *session, const struct facts *facts)
{
	json_object *object = facts_to_json(facts);
	const char *text =
		object ? json_object_to_json_string_ext(object, JSON_C_TO_STRING_PLAIN) : NULL;
	bool sent = text ? send_frame(session, MESSAGE_FACTS, text, strlen(text))
			 : doctor_session_fail(session, "out of memory");

	json_object_put(object);
	return sent;
}

bool doctor_session_expect_facts(struct doctor_session *session, struct facts **facts)
{
	struct read_error error = { "another message came instead" };
	struct facts *fresh = NULL;
	size_t size;
	uint8_t *bytes = doctor_session_read(session, FACTS_TEXT_MAX, &size);

	if (bytes && bytes[0] == MESSAGE_FACTS)
		facts_parse(&fresh, (const char *)bytes + 1, size - 1, &error);
	free(bytes);
	if (!fresh)
		return doctor_session_fail(session, "its facts cannot be used: %s", error.text);
	free(*facts);
	*facts = fresh;
	return true;
}
