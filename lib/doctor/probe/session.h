/*
 * The TCP connection of a probe run, with blocking reads and writes under a deadline. The first
 * failure is recorded in `problem`, and every later call then fails at once.
 */
#pragma once

#include <poll.h>

#include "lib/doctor/probe/message.h"

struct doctor_session {
	int fd;
	usec_t deadline; /* of the whole run */
	char problem[sizeof(((struct probe_run *)NULL)->problem)];
	bool refused; /* the problem is a daemon's refusal */
};

bool doctor_session_is_broken(const struct doctor_session *session);
/* Records the failure, unless there is one already. Returns false. */
bool doctor_session_fail(struct doctor_session *session, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the message, which the caller frees, or NULL. */
uint8_t *doctor_session_read(struct doctor_session *session, size_t max, size_t *size);
bool doctor_session_send(struct doctor_session *session, const struct message *message);
bool doctor_session_expect(struct doctor_session *session, enum message_type type,
			   struct message *message);
/*
 * Sends the message, and replaces it with the other side's, which must have the same type and
 * count.
 */
bool doctor_session_exchange(struct doctor_session *session, struct message *message);

bool doctor_session_send_facts(struct doctor_session *session, const struct facts *facts);
/* Replaces *facts on success. */
bool doctor_session_expect_facts(struct doctor_session *session, struct facts **facts);

/* poll() with a deadline. Returns whether any descriptor is ready. */
bool poll_until(struct pollfd *fds, size_t count, usec_t deadline);
