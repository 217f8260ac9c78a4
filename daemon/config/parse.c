/*
 * Parses the text of one configuration file. inih splits it into sections, keys and values,
 * and this file looks each key up and suggests a correction for an unknown name.
 *
 * inih gets its lines from read_line(), which guards against what inih would misread in silence:
 * it splits a long line in two, joins an indented line to the previous value, ignores the text
 * after a section's name, and reports only the first malformed line.
 */
#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "daemon/config/suggest.h"
#include "daemon/config/value.h"
#include "lib/base/quantity.h"

#define LINE_SIZE 16384
#define BLANKS " \t\f\v"
#define UTF8_BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
	struct config *config;
	struct config_errors *errors;
	const char *file, *next;
	unsigned int line;
	struct origin origin;
	unsigned int set_on[CONFIG_KEYS_MAX]; /* the line of this file that set each key, or 0 */
	bool in_unknown_section;
};

struct name {
	char text[64];
};

#define config_error(parser, format, ...)                                                          \
	config_errors_add((parser)->errors, "%s: " format, (parser)->origin.text, ##__VA_ARGS__)

/* Normalises a section's or key's name: "Hold-Down" and " hold down " both become hold_down. */
static struct name name_of(const char *text, size_t length)
{
	struct name name = { "" };
	size_t used = 0;

	for (size_t i = 0; i < length && used < sizeof(name.text) - 2; i++) {
		if (text[i] == ' ')
			continue;
		if (used && text[i - 1] == ' ')
			name.text[used++] = '_';
		name.text[used++] = text[i] == '-' ? '_' : tolower((unsigned char)text[i]);
	}
	return name;
}

/* inih reports a section only through its keys, so a header is checked as it is read. */
static bool check_section(struct parser *parser, const char *line)
{
	const char *close = strchr(line, ']');
	struct suggestion near = { 0 };
	struct name name;

	if (!close || close[1]) {
		config_error(parser,
			     "\"%.80s\" is not a section's name in brackets, alone on its line",
			     line);
		return false;
	}
	name = name_of(line + 1, close - line - 1);
	near.given = name.text;
	for (size_t i = 0; i < key_count; i++)
		suggestion_offer(&near, keys[i].section);
	if (!near.best)
		config_error(parser, "there is no section [%s]; see rdmad.conf(5)", name.text);
	else if (near.distance)
		config_error(parser, "there is no section [%s]; did you mean [%s]?", name.text,
			     near.best);
	return near.best && !near.distance;
}

/* Turns each run of blanks into one space, and drops those at either end. */
static void collapse_blanks(char *line)
{
	char *out = line, *rest;

	for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));)
		memset(space, ' ', strlen(NO_BREAK_SPACE));
	for (char *word = strtok_r(line, BLANKS, &rest); word;
	     word = strtok_r(NULL, BLANKS, &rest)) {
		size_t length = strlen(word);

		if (out > line)
			*out++ = ' ';
		out = (char *)memmove(out, word, length) + length;
	}
	*out = '\0';
}

/* Gives inih the next line, without its indentation, or an empty line in place of a refused one. */
static char *read_line(char *line, int size, void *owner)
{
	struct parser *parser = owner;
	const char *start = parser->next, *end = start + strcspn(start, "\r\n");
	size_t length;
	char *comment;

	if (!*start)
		return NULL;
	parser->next = end + (strncmp(end, "\r\n", 2) ? *end != '\0' : 2);
	snprintf(parser->origin.text, sizeof(parser->origin.text), "%.240s:%u", parser->file,
		 ++parser->line);
	text_make_printable(parser->origin.text);
	/* Files get concatenated, so any line can start with a byte order mark. */
	if (!strncmp(start, UTF8_BOM, strlen(UTF8_BOM)))
		start += strlen(UTF8_BOM);
	/* inih takes "#" for a comment only at the start of a line. */
	length = strcspn(start, "#\r\n");
	text_copy(line, MIN(length + 1, (size_t)size), start);
	collapse_blanks(line);
	comment = line[0] == ';' ? line : strstr(line, " ;");
	if (comment)
		*comment = '\0';

	if (length > (size_t)size - 2 && !comment) {
		config_error(
			parser,
			"the line has more than %d bytes; a list can be split by repeating its key",
			size - 2);
		line[0] = '\0';
	} else if (line[0] == '[') {
		parser->in_unknown_section = !check_section(parser, line);
		if (parser->in_unknown_section)
			line[0] = '\0';
	} else if (line[0] && !strpbrk(line, "=:")) {
		config_error(parser, "\"%.80s\" is not of the form key = value", line);
		line[0] = '\0';
	}
	return line;
}

static void take_version(struct parser *parser, const char *value)
{
	struct name text =
		name_of(value + strspn(value, "\"'"), strlen(value + strspn(value, "\"'")));
	uint64_t version;

	text.text[strcspn(text.text, "\"'")] = '\0';
	if (quantity_parse(QUANTITY_NUMBER, text.text, &version) || !version) {
		config_error(
			parser,
			"version: \"%.80s\" is not a version of the format; the present one is %d",
			value, CONFIG_VERSION);
	} else if (version > CONFIG_VERSION) {
		config_error(
			parser,
			"version: the file has format %s, and this rdmad reads format %d; upgrade it",
			text.text, CONFIG_VERSION);
		parser->next = "";
	}
}

static void refuse_key(struct parser *parser, const char *section, const char *name)
{
	struct suggestion here = { .given = name }, anywhere = { .given = name };
	const struct key *home = keys;

	if (!section[0])
		suggestion_offer(&here, "version");
	for (size_t i = 0; i < key_count; i++) {
		const char *before = anywhere.best;

		if (!strcmp(keys[i].section, section))
			suggestion_offer(&here, keys[i].name);
		suggestion_offer(&anywhere, keys[i].name);
		if (anywhere.best != before)
			home = &keys[i];
	}
	if (!strcmp(name, "version"))
		config_error(parser, "version belongs above the first section");
	else if (anywhere.best && !anywhere.distance)
		config_error(parser, "%s belongs under [%s]", name, home->section);
	else if (here.best)
		config_error(parser, "there is no key \"%s\"; did you mean %s?", name, here.best);
	else if (anywhere.best)
		config_error(parser, "there is no key \"%s\"; did you mean %s, under [%s]?", name,
			     home->name, home->section);
	else
		config_error(parser, "there is no key \"%s\"; see rdmad.conf(5)", name);
}

static void take_value(struct parser *parser, const struct key *key, const char *value)
{
	unsigned int *set_on = &parser->set_on[key - keys];
	char copy[LINE_SIZE];
	struct value_text why;

	TEXT_COPY(copy, value);
	if (*set_on && !key_is_list(key))
		config_error(parser, "[%s] %s is already set on line %u", key->section, key->name,
			     *set_on);
	else if (!value_parse(key, parser->config, copy, &why))
		config_error(parser, "[%s] %s: %s", key->section, key->name, why.text);
	*set_on = parser->line;
	parser->config->origins[key - keys] = parser->origin;
}

static bool is_ascii(const char *text)
{
	while (*text >= ' ' && *text <= '~')
		text++;
	return !*text;
}

static int on_value(void *owner, const char *section_text, const char *name_text, const char *value)
{
	struct name section = name_of(section_text, strlen(section_text));
	struct name name = name_of(name_text, strlen(name_text));
	const struct key *key = key_find(section.text, name.text);
	struct parser *parser = owner;

	if (parser->in_unknown_section)
		return 1;
	if (!is_ascii(name_text) || !is_ascii(value))
		config_error(
			parser,
			"\"%.40s = %.80s\" has a character that is not plain ASCII, such as a curly quote",
			name_text, value);
	else if (key)
		take_value(parser, key, value);
	else if (!section.text[0] && !strcmp(name.text, "version"))
		take_version(parser, value);
	else
		refuse_key(parser, section.text, name.text);
	return 1;
}

void config_parse(struct config *config, const char *file, const char *text,
		  struct config_errors *errors)
{
	struct parser parser = { config, errors, file, .next = text };

#ifdef HAVE_INI_MAX_LINE
	/* Only Debian's inih has this option. Others keep the limit that they were built with. */
	ini_max_line = LINE_SIZE;
#endif
	if (ini_parse_stream(read_line, &parser, on_value, &parser))
		config_errors_add(errors, "%s: the file cannot be parsed", file);
}
