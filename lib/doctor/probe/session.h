/* An examination's TCP connection. The first failure sticks, and every later call fails at once. */
#pragma once

#include <poll.h>

#include "lib/doctor/probe/message.h"

struct talk {
	int fd;
	usec_t deadline; /* of the whole examination */
	char problem[sizeof(((struct examination *)NULL)->problem)];
};

bool talk_is_broken(const struct talk *talk);
/* Returns false. */
bool talk_fail(struct talk *talk, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the message, which the caller frees, or NULL. */
uint8_t *talk_read(struct talk *talk, size_t most, size_t *size);
bool talk_send(struct talk *talk, const struct note *note);
bool talk_expect(struct talk *talk, enum note_type type, struct note *note);
/* Sends the note, and replaces it with the other side's of the same type and count. */
bool talk_swap(struct talk *talk, struct note *note);

bool talk_send_facts(struct talk *talk, const struct facts *facts);
/* Replaces *facts on success. */
bool talk_expect_facts(struct talk *talk, struct facts **facts);

/* poll() with a deadline. Returns whether any descriptor is ready. */
bool poll_until(struct pollfd *fds, size_t count, usec_t deadline);
