/* Implements the JSON output and error exits of say.h. */
#include "say.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct quoted quote_bytes(const void *bytes, size_t size)
{
	const unsigned char *from = bytes;
	struct quoted out = { "\"" };
	size_t used = 1;

	for (size_t i = 0; i < size && used + sizeof("\\u0000\"") <= sizeof(out.text); i++)
		if (from[i] < ' ' || from[i] > '~' || from[i] == '"' || from[i] == '\\')
			used += sprintf(out.text + used, "\\u%04x", from[i]);
		else
			out.text[used++] = from[i];
	out.text[used] = '"';
	return out;
}

struct quoted quote(const char *text)
{
	return text ? quote_bytes(text, strlen(text)) : (struct quoted){ "null" };
}

void say(const char *type, const char *format, ...)
{
	va_list arguments;

	flockfile(stdout);
	printf("{\"type\": \"%s\", ", type);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	puts("}");
	fflush(stdout);
	funlockfile(stdout);
}

void die(const char *why)
{
	fprintf(stderr, "%s\n", why);
	exit(1);
}

int64_t now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}
