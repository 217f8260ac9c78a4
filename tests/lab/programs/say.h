/* Output for the lab's programs, which print one JSON object a line, each with a "type". */
#pragma once

#include <rdmaclient.h>

struct quoted {
	char text[2048];
};

struct quoted quote(const char *text);
struct quoted quote_bytes(const void *bytes, size_t size);

/* The format gives the members that follow the type. */
void say(const char *type, const char *format, ...) __attribute__((format(printf, 2, 3)));
void say_event(const struct rdmac_event *event);
_Noreturn void die(const char *why);
/* Exits with the library's error message if the result is negative. */
int must(int result);

int64_t now_ms(void);
