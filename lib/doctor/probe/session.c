#include "lib/doctor/probe/session.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/system.h"

/* Longer than any step of the other side's. */
#define PATIENCE (5 * SECOND)

bool poll_until(struct pollfd *fds, size_t count, usec_t deadline)
{
	int ready;

	do
		ready = poll(fds, count, MAX(deadline - system_now() + MSEC - 1, 0) / MSEC);
	while (ready < 0 && errno == EINTR);
	return ready > 0;
}

bool talk_is_broken(const struct talk *talk)
{
	return talk->problem[0];
}

bool talk_fail(struct talk *talk, const char *format, ...)
{
	va_list arguments;

	if (talk_is_broken(talk))
		return false;
	va_start(arguments, format);
	vsnprintf(talk->problem, sizeof(talk->problem), format, arguments);
	va_end(arguments);
	return false;
}

static bool move_bytes(struct talk *talk, short direction, void *bytes, size_t size, int flags)
{
	usec_t deadline = MIN(talk->deadline, system_now() + PATIENCE);
	struct pollfd fd = { talk->fd, direction, 0 };

	for (size_t done = 0; done < size && !talk_is_broken(talk);) {
		uint8_t *at = (uint8_t *)bytes + done;
		ssize_t moved = direction == POLLIN ? recv(fd.fd, at, size - done, MSG_DONTWAIT)
						    : send(fd.fd, at, size - done,
							   flags | MSG_DONTWAIT | MSG_NOSIGNAL);

		if (moved > 0)
			done += moved;
		else if (!moved || errno != EAGAIN)
			talk_fail(talk, "%s", moved ? strerror(errno) : "it closed the connection");
		else if (system_now() >= deadline || !poll_until(&fd, 1, deadline))
			talk_fail(talk, "it did not answer in time");
	}
	return !talk_is_broken(talk);
}

uint8_t *talk_read(struct talk *talk, size_t most, size_t *size)
{
	uint8_t *bytes = NULL;
	uint32_t length = 0;

	if (!move_bytes(talk, POLLIN, &length, sizeof(length), 0))
		return NULL;
	*size = ntohl(length);
	if (*size && *size <= most)
		bytes = malloc(*size);
	if (bytes && move_bytes(talk, POLLIN, bytes, *size, 0))
		return bytes;
	talk_fail(talk, "it sent a message of %zu bytes", *size);
	free(bytes);
	return NULL;
}

static bool send_frame(struct talk *talk, uint8_t type, const void *rest, size_t size)
{
	uint32_t length = htonl(size + 1);
	uint8_t head[sizeof(length) + 1];

	memcpy(head, &length, sizeof(length));
	head[sizeof(length)] = type;
	return move_bytes(talk, POLLOUT, head, sizeof(head), size ? MSG_MORE : 0) &&
	       move_bytes(talk, POLLOUT, (void *)rest, size, 0);
}

bool talk_send(struct talk *talk, const struct note *note)
{
	uint8_t bytes[NOTE_SIZE_MAX];
	int size = note_encode(note, bytes, sizeof(bytes));

	return size > 0 ? send_frame(talk, bytes[0], bytes + 1, size - 1)
			: talk_fail(talk, "our own message was not valid");
}

bool talk_expect(struct talk *talk, enum note_type type, struct note *note)
{
	size_t size;
	uint8_t *bytes = talk_read(talk, NOTE_SIZE_MAX, &size);
	bool valid = bytes && note_decode(note, bytes, size) >= 0 && note->type == type;

	free(bytes);
	return valid || talk_fail(talk, "it sent a malformed message");
}

bool talk_swap(struct talk *talk, struct note *note)
{
	uint8_t count = note->count;

	return talk_send(talk, note) && talk_expect(talk, note->type, note) &&
	       (note->count == count || talk_fail(talk, "it did not keep to the plan"));
}

bool talk_send_facts(struct talk *talk, const struct facts *facts)
{
	json_object *object = facts_to_json(facts);
	const char *text =
		object ? json_object_to_json_string_ext(object, JSON_C_TO_STRING_PLAIN) : NULL;
	bool sent = text ? send_frame(talk, NOTE_FACTS, text, strlen(text))
			 : talk_fail(talk, "out of memory");

	json_object_put(object);
	return sent;
}

bool talk_expect_facts(struct talk *talk, struct facts **facts)
{
	struct facts_error error = { "another message came instead" };
	struct facts *fresh = NULL;
	size_t size;
	uint8_t *bytes = talk_read(talk, FACTS_TEXT_MAX, &size);

	if (bytes && bytes[0] == NOTE_FACTS)
		facts_parse(&fresh, (const char *)bytes + 1, size - 1, &error);
	free(bytes);
	if (!fresh)
		return talk_fail(talk, "its facts cannot be used: %s", error.text);
	free(*facts);
	*facts = fresh;
	return true;
}
