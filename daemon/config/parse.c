/*
 * One file's text. inih splits the lines into sections, keys and values, but it is handed them
 * already tidied: on its own it cuts a long line in two, takes an indented one for the rest of the
 * last value, and passes over text after a section's name, all in silence.
 */
#include <ctype.h>
#include <ini.h>
#include <string.h>

#include "daemon/config/quantity.h"
#include "daemon/config/suggest.h"
#include "daemon/config/value.h"

#define LINE_SIZE 16384
#define UTF8_BOM "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

struct parser {
	struct config *config;
	struct config_errors *config_errors;
	const char *file, *next, *end;
	unsigned int line;
	struct origin origin;
	unsigned int set_on[CONFIG_KEYS_MAX]; /* the line, in this file */
	bool in_unknown_section;
};

struct name {
	char text[64];
};

#define config_error(parser, format, ...)                                                          \
	config_errors_add((parser)->config_errors, "%s: " format, (parser)->origin.text,           \
			  ##__VA_ARGS__)

/* "Hold-Down" and " hold down " are both hold_down. */
static struct name name_of(const char *text, size_t length)
{
	struct name name = { "" };

	for (; length && *text == ' '; length--)
		text++;
	while (length && text[length - 1] == ' ')
		length--;
	for (size_t i = 0; i < MIN(length, sizeof(name.text) - 1); i++)
		name.text[i] = strchr("- ", text[i]) ? '_' : tolower((unsigned char)text[i]);
	return name;
}

static bool skip(struct parser *parser, const char *bytes)
{
	size_t length = strlen(bytes);
	bool there = (size_t)(parser->end - parser->next) >= length &&
		     !memcmp(parser->next, bytes, length);

	parser->next += there ? length : 0;
	return there;
}

static bool skip_line_end(struct parser *parser)
{
	return parser->next == parser->end || skip(parser, "\r\n") || skip(parser, "\n") ||
	       skip(parser, "\r");
}

/* Copies it without its comment, and with one space for each run of blanks. Returns its length. */
static size_t take_line(struct parser *parser, char *line, size_t size)
{
	bool comment = false, blank = false;
	size_t length = 0;

	skip(parser, UTF8_BOM); /* on any line, since files get joined */
	while (!skip_line_end(parser)) {
		char c;

		if (skip(parser, " ") || skip(parser, "\t") || skip(parser, NO_BREAK_SPACE)) {
			blank = length;
			continue;
		}
		c = *parser->next++;
		/* "a; b" may be meant as a list, so it is left to be refused. */
		comment |= c == '#' || (c == ';' && (blank || !length));
		if (comment)
			continue;
		if (blank && length++ < size)
			line[length - 1] = ' ';
		if (length++ < size)
			line[length - 1] = c;
		blank = false;
	}
	line[MIN(length, size - 1)] = '\0';
	return length;
}

static bool check_section(struct parser *parser, const char *line)
{
	const char *close = strchr(line, ']');
	struct suggestion near = { 0 };
	struct name name;

	parser->in_unknown_section = true;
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
		config_error(parser, "there is no section %.80s; see rdmad.conf(5)", line);
	else if (near.distance)
		config_error(parser, "there is no section %.80s; did you mean [%s]?", line,
			     near.best);
	else
		parser->in_unknown_section = false;
	return !parser->in_unknown_section;
}

static bool check_line(struct parser *parser, const char *line, size_t length, size_t size)
{
	if (length >= size - 1) {
		config_error(
			parser,
			"the line has more than %zu bytes; a list can be split by repeating its key",
			size - 2);
		return false;
	}
	for (size_t i = 0; i < length; i++)
		if (line[i] < ' ' || line[i] > '~') {
			config_error(
				parser,
				"\"%.80s\" has a character that is not plain ASCII, such as a curly quote",
				line);
			return false;
		}
	if (line[0] == '[')
		return check_section(parser, line);
	if (length && !strpbrk(line, "=:")) {
		config_error(parser, "\"%.80s\" is not of the form key = value", line);
		return false;
	}
	return true;
}

static char *read_line(char *line, int size, void *owner)
{
	struct parser *parser = owner;
	size_t length;

	if (parser->next == parser->end)
		return NULL;
	snprintf(parser->origin.text, sizeof(parser->origin.text), "%.240s:%u", parser->file,
		 ++parser->line);
	text_make_plain(parser->origin.text);
	length = take_line(parser, line, MIN(size, LINE_SIZE));
	if (!check_line(parser, line, length, MIN(size, LINE_SIZE)))
		line[0] = '\0';
	return line;
}

static void take_version(struct parser *parser, const char *value)
{
	struct name text =
		name_of(value + strspn(value, "\"'"), strlen(value + strspn(value, "\"'")));
	uint64_t version;

	text.text[strcspn(text.text, "\"'")] = '\0';
	if (quantity_parse(VALUE_NUMBER, text.text, &version) || !version) {
		config_error(
			parser,
			"version: \"%.80s\" is not a version of the format; the present one is %d",
			value, CONFIG_VERSION);
	} else if (version > CONFIG_VERSION) {
		config_error(
			parser,
			"version: the file has format %s, and this rdmad reads format %d; upgrade it",
			text.text, CONFIG_VERSION);
		parser->next = parser->end;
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

static int on_value(void *owner, const char *section_text, const char *name_text, const char *value)
{
	struct name section = name_of(section_text, strlen(section_text));
	struct name name = name_of(name_text, strlen(name_text));
	const struct key *key = key_find(section.text, name.text);
	struct parser *parser = owner;

	if (parser->in_unknown_section)
		return 1;
	if (key)
		take_value(parser, key, value);
	else if (!section.text[0] && !strcmp(name.text, "version"))
		take_version(parser, value);
	else
		refuse_key(parser, section.text, name.text);
	return 1;
}

void config_parse(struct config *config, const char *file, const char *text, size_t size,
		  struct config_errors *config_errors)
{
	struct parser parser = { .config = config,
				 .config_errors = config_errors,
				 .file = file,
				 .next = text,
				 .end = text + size };

	if (memchr(text, '\0', size)) {
		config_errors_add(config_errors,
				  "%s: this is not plain text; if it is UTF-16, save it as UTF-8",
				  file);
		return;
	}
#ifdef HAVE_INI_MAX_LINE
	/* Debian's inih can be told. Any other has the limit that it was built with. */
	ini_max_line = LINE_SIZE;
#endif
	if (ini_parse_stream(read_line, &parser, on_value, &parser))
		config_errors_add(config_errors, "%s: the file cannot be parsed", file);
}
