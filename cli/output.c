/* Implements rdmactl's messages, colours and JSON accessors. */
#include "cli/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

int complain(int status, const char *format, ...)
{
	char message[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	text_make_printable(message);
	fflush(stdout);
	fprintf(stderr, "rdmactl: %s\n", message);
	return status;
}

struct words words_of(const char *format, ...)
{
	struct words words;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(words.text, sizeof(words.text), format, arguments);
	va_end(arguments);
	text_make_printable(words.text);
	return words;
}

void require_memory(bool allocated)
{
	if (!allocated)
		exit(complain(EXIT_NOT_FINE, "out of memory"));
}

void print_json(json_object *object, bool one_line)
{
	const char *text = json_render(object, !one_line);

	require_memory(text);
	puts(text);
}

bool colour_wanted(void)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");

	return isatty(STDOUT_FILENO) && !(no_colour && no_colour[0]) &&
	       !(terminal && !strcmp(terminal, "dumb"));
}

const char *tone_escape(enum tone tone)
{
	static const char *const escapes[] = { NULL, "\033[32m", "\033[33m", "\033[31m" };

	return escapes[tone];
}

enum tone tone_of(const char *state)
{
	static const char *const good[] = { "ready",	"up", "active", "resumed",
					    "restored", "ok", "clean",	"unblocked" };
	static const char *const bad[] = { "down",   "stalled", "recovering", "rebooted", "failed",
					   "faulty", "missing", "blocked",    "fatal" };
	const char *dot = strrchr(state, '.');
	const char *word = dot ? dot + 1 : state;

	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		if (!strcmp(word, good[i]))
			return TONE_GOOD;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		if (!strcmp(word, bad[i]))
			return TONE_BAD;
	return TONE_UNSURE;
}

void print_toned(enum tone tone, const char *format, ...)
{
	bool coloured = tone != TONE_PLAIN && colour_wanted();
	va_list arguments;

	if (coloured)
		fputs(tone_escape(tone), stdout);
	va_start(arguments, format);
	vprintf(format, arguments);
	va_end(arguments);
	if (coloured)
		fputs("\033[0m", stdout);
}

json_object *get(json_object *object, const char *key)
{
	return json_object_object_get(object, key);
}

struct words get_text(json_object *object, const char *key)
{
	json_object *value = get(object, key);

	return words_of("%s", value ? json_object_get_string(value) : "-");
}

const char *get_long_text(json_object *object, const char *key)
{
	json_object *value = get(object, key);

	return value ? json_object_get_string(value) : "-";
}

bool get_is(json_object *object, const char *key, const char *text)
{
	return !strcmp(get_text(object, key).text, text);
}

size_t count_of(json_object *array)
{
	return json_object_is_type(array, json_type_array) ? json_object_array_length(array) : 0;
}

struct words get_duration(json_object *object, const char *key, usec_t unit)
{
	static const struct {
		usec_t below, size;
		const char *name;
	} scales[] = {
		{ MSEC, 1, "us" },
		{ SECOND, MSEC, "ms" },
		{ 120 * SECOND, SECOND, "s" },
		{ 7200 * SECOND, 60 * SECOND, "min" },
		{ 172800 * SECOND, 3600 * SECOND, "h" },
		{ NEVER, 86400 * SECOND, "d" },
	};
	double time = json_object_get_double(get(object, key)) * unit;
	size_t i = unit >= MSEC;

	if (!get(object, key))
		return words_of("-");
	while (i < ARRAY_SIZE(scales) - 1 && time >= scales[i].below)
		i++;
	return words_of("%.*f %s", time < 10 * scales[i].size && scales[i].size > unit,
			time / scales[i].size, scales[i].name);
}

struct words get_size(json_object *object, const char *key)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	double size = json_object_get_double(get(object, key));
	size_t i = 0;

	if (!get(object, key))
		return words_of("-");
	for (; size >= 1024 && i < ARRAY_SIZE(units) - 1; i++)
		size /= 1024;
	return words_of("%.*f %s", i && size < 10, size, units[i]);
}

struct words get_time(json_object *object, const char *key)
{
	struct words stamp = get_text(object, key);
	struct tm utc = { 0 }, local, today;
	const char *fraction = strptime(stamp.text, "%Y-%m-%dT%H:%M:%S", &utc);
	time_t seconds = timegm(&utc), now = time(NULL);
	char text[32];

	localtime_r(&seconds, &local);
	localtime_r(&now, &today);
	if (local.tm_year == today.tm_year && local.tm_yday == today.tm_yday)
		strftime(text, sizeof(text), "%T", &local);
	else
		strftime(text, sizeof(text), "%F %T", &local);
	return words_of("%s%.4s", text, fraction ? fraction : "");
}

/* rdmad 0.1.0 has only last_error. */
json_object *get_last_failure(json_object *conn)
{
	json_object *failure;

	return json_object_object_get_ex(conn, "last_failure", &failure) ? failure
									 : get(conn, "last_error");
}

struct words error_in_short(json_object *error)
{
	struct words what = get_text(error, "reason");

	if (get(error, "status"))
		what = words_of("%s (%s)", get_text(error, "name").text,
				get_text(error, "status").text);
	if (!get(error, "cause") || get_is(error, "cause", "unknown") ||
	    get_is(error, "cause", what.text))
		return what;
	return words_of("%s: %s", what.text, get_text(error, "cause").text);
}

void print_event_head(json_object *event)
{
	struct words type = get_text(event, "type");
	bool planned = get_is(event, "type", "connection.down") &&
		       get_is(get(event, "error"), "planned", "true");

	printf("%s  ", get_time(event, "time").text);
	print_toned(planned ? TONE_UNSURE : tone_of(type.text), "%-20s", type.text);
}
