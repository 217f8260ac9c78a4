/* Expands and compresses lists of hosts. See host_list.h. */
#include "lib/base/host_list.h"

#include <ctype.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/util.h"

#define SEPARATORS ", \t\r\n"
#define DIGITS "0123456789"
#define DIGITS_MAX 9
#define NAME_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ-._:"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* Repeats count too, so that ranges which overlap cannot take for ever. */
#define EXPANSIONS_MAX (64 * HOST_LIST_MAX)
#define MORE_SIZE sizeof(" and 18446744073709551615 more")

/* Writes the reason, and evaluates to the code. */
#define refuse(code, error, ...) (TEXT_APPEND((error)->text, __VA_ARGS__), code)

struct entry {
	struct table_entry indexed;
	char name[]; /* followed by the key, which is the name in lower case */
};

struct parser {
	struct host_list *list;
	struct host_list_error *error;
	size_t expansions;
	const char *word; /* for messages */
	char name[HOST_LIST_NAME_SIZE + 1];
};

static int add_name(struct host_list *list, const char *name, struct host_list_error *error)
{
	size_t size = strlen(name) + 1;
	char key[HOST_LIST_NAME_SIZE];
	struct entry *entry;
	const char **names;

	if (size > HOST_LIST_NAME_SIZE)
		return refuse(-EINVAL, error, "the name \"%.40s...\" is longer than %d bytes", name,
			      HOST_LIST_NAME_SIZE - 1);
	if (!name[0] || name[0] == '-' || name[strspn(name, NAME_CHARACTERS)])
		return refuse(-EINVAL, error, "\"%.80s\" is not a host name or an address", name);
	for (size_t i = 0; i < size; i++)
		key[i] = tolower((unsigned char)name[i]);
	if (table_find(&list->index, key, size))
		return 0;
	if (list->count == HOST_LIST_MAX)
		return refuse(-E2BIG, error, "there are more than %d hosts", HOST_LIST_MAX);
	names = reallocarray(list->names, list->count + 1, sizeof(*names));
	if (names)
		list->names = names;
	entry = names ? calloc(1, sizeof(*entry) + 2 * size) : NULL;
	if (!entry || table_add(&list->index, &entry->indexed, entry,
				memcpy(entry->name + size, key, size), size)) {
		free(entry);
		return refuse(-ENOMEM, error, "out of memory");
	}
	list->names[list->count++] = memcpy(entry->name, name, size);
	return 0;
}

static void truncate_list(struct host_list *list, size_t count)
{
	while (list->count > count) {
		struct entry *entry =
			(void *)(list->names[--list->count] - offsetof(struct entry, name));

		table_remove(&list->index, &entry->indexed);
		free(entry);
	}
}

/* Returns how many digits it took, or 0 if there is no number of a usable length. */
static int take_number(const char **text, unsigned int *number)
{
	size_t width = strspn(*text, DIGITS);

	*number = strtoul(*text, NULL, 10);
	*text += width;
	return width <= DIGITS_MAX ? width : 0;
}

/* Adds each name that is the first `used` bytes of parser->name and an expansion of `rest`. */
static int expand(struct parser *parser, size_t used, const char *rest)
{
	size_t literal = strcspn(rest, "[");
	const char *end = strchr(rest + literal, ']');
	int status = 0;

	parser->name[used] = '\0';
	TEXT_APPEND(parser->name, "%.*s", (int)literal, rest);
	used = strlen(parser->name);
	rest += literal;
	if (++parser->expansions > EXPANSIONS_MAX)
		return refuse(-E2BIG, parser->error, "the ranges repeat too many names");
	if (!*rest || used == HOST_LIST_NAME_SIZE)
		return add_name(parser->list, parser->name, parser->error);
	if (!end)
		return refuse(-EINVAL, parser->error, "\"%.80s\" has a [ with no ]", parser->word);
	while (!status && rest++ != end) {
		unsigned int first, last;
		int width = take_number(&rest, &first);
		bool valid = width;

		last = first;
		if (valid && *rest == '-') {
			rest++;
			valid = take_number(&rest, &last);
		}
		if (!valid || (*rest != ',' && rest != end) || last < first)
			return refuse(-EINVAL, parser->error,
				      "\"%.80s\" has a bad range; write rising numbers of up to %d "
				      "digits, as in gpu[01-16,20]",
				      parser->word, DIGITS_MAX);
		for (unsigned int number = first; !status && number <= last; number++) {
			parser->name[used] = '\0';
			TEXT_APPEND(parser->name, "%0*u", width, number);
			status = expand(parser, strlen(parser->name), end + 1);
		}
	}
	return status;
}

/* Cuts the next word off the text, or returns NULL. A separator in brackets does not end a word. */
static char *take_word(char **text)
{
	char *word = *text + strspn(*text, SEPARATORS), *end = word;

	for (bool inside = false; *end && (inside || !strchr(SEPARATORS, *end)); end++)
		inside = *end == '[' || (inside && *end != ']');
	*text = end + !!*end;
	*end = '\0';
	return *word ? word : NULL;
}

static int parse_word(struct parser *parser, const char *word)
{
	parser->word = word;
	return expand(parser, 0, word);
}

/* MPICH's files give a count of processes, as in gpu1:8. An IPv6 address has more colons. */
static char *without_process_count(char *word)
{
	char *colon = strchr(word, ':');

	if (colon && colon > word && colon[1] && !colon[1 + strspn(colon + 1, DIGITS)])
		*colon = '\0';
	return word;
}

static int parse_lines(struct parser *parser, const char *path, char *text)
{
	size_t before = parser->expansions;
	int status = 0;

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	for (unsigned int number = 1; text && !status; number++) {
		size_t length = strcspn(text, "\r\n");
		char *line = text, *word;

		text = line[length] ? line + length + 1 + !strncmp(line + length, "\r\n", 2) : NULL;
		line[strcspn(line, "#\r\n")] = '\0';
		while (!status && (word = take_word(&line)))
			status = strchr(word, '=')
					 ? 0
					 : parse_word(parser, without_process_count(word));
		if (status)
			TEXT_APPEND(parser->error->text, ", on line %u of %s", number, path);
	}
	if (!status && parser->expansions == before)
		return refuse(-EINVAL, parser->error, "%s names no host", path);
	return status;
}

static int parse_file(struct parser *parser, const char *path)
{
	char *text = calloc(1, HOST_LIST_FILE_SIZE_MAX + 1);
	FILE *file = text ? fopen(path, "re") : NULL;
	size_t size = file ? fread(text, 1, HOST_LIST_FILE_SIZE_MAX + 1, file) : 0;
	int status = !file || ferror(file) ? -errno : 0;

	if (!file || status)
		TEXT_APPEND(parser->error->text, "cannot read %s: %s", path, strerror(-status));
	else if (size > HOST_LIST_FILE_SIZE_MAX)
		status = refuse(-EFBIG, parser->error, "%s is larger than %d MiB", path,
				HOST_LIST_FILE_SIZE_MAX >> 20);
	else if (strlen(text) != size)
		status = refuse(
			-EINVAL, parser->error,
			"%s has a NUL byte, as UTF-16 and binary files do; save it as UTF-8", path);
	else
		status = parse_lines(parser, path, text);
	if (file)
		fclose(file);
	free(text);
	return status;
}

/* `before` is how many hosts the list had. */
static int conclude(struct parser *parser, size_t before, int status)
{
	if (status)
		truncate_list(parser->list, before);
	text_make_printable(parser->error->text);
	return status;
}

int host_list_read(struct host_list *list, const char *path, struct host_list_error *error)
{
	struct parser parser = { .list = list, .error = error };
	size_t before = list->count;

	error->text[0] = '\0';
	return conclude(&parser, before, parse_file(&parser, path));
}

int host_list_parse(struct host_list *list, const char *text, struct host_list_error *error)
{
	struct parser parser = { .list = list, .error = error };
	char *copy = strdup(text), *rest = copy, *word;
	size_t before = list->count;
	int status;

	error->text[0] = '\0';
	status = copy ? 0 : refuse(-ENOMEM, error, "out of memory");
	while (!status && (word = take_word(&rest)))
		status = word[0] == '@' && word[1] ? parse_file(&parser, word + 1)
						   : parse_word(&parser, word);
	free(copy);
	return conclude(&parser, before, status);
}

int host_list_add(struct host_list *list, const char *name, struct host_list_error *error)
{
	int status;

	error->text[0] = '\0';
	status = add_name(list, name, error);
	text_make_printable(error->text);
	return status;
}

void host_list_clear(struct host_list *list)
{
	truncate_list(list, 0);
	free(list->names);
	list->names = NULL;
}

/* A name, split around its last number. The width is 0 if it has none. */
struct numbered {
	const char *name, *suffix;
	int prefix, width;
	unsigned int number;
};

static struct numbered split_name(const char *name)
{
	struct numbered split = { name, .prefix = strlen(name) };

	while (split.prefix && !isdigit((unsigned char)name[split.prefix - 1]))
		split.prefix--;
	while (split.prefix && isdigit((unsigned char)name[split.prefix - 1]))
		split.prefix--;
	split.suffix = name + split.prefix;
	split.width = take_number(&split.suffix, &split.number);
	return split;
}

static bool differ_in_number(const struct numbered *a, const struct numbered *b)
{
	return a->width && b->width && a->prefix == b->prefix &&
	       !strncmp(a->name, b->name, a->prefix) && !strcmp(a->suffix, b->suffix);
}

/* Returns how many of the names make one range, with the first. */
static size_t range_length(const char *const *names, size_t count)
{
	struct numbered first = split_name(names[0]);
	size_t length = 1;

	for (; length < count; length++) {
		struct numbered next = split_name(names[length]);

		if (!differ_in_number(&first, &next) || next.number != first.number + length ||
		    next.width != snprintf(NULL, 0, "%0*u", first.width, next.number))
			break;
	}
	return length;
}

/* Appends one word, such as gpu[1-3,7]. Returns how many names it has, which is 0 if none fits. */
static size_t append_word(char *text, size_t room, const char *const *names, size_t count)
{
	struct numbered first = split_name(names[0]);
	const char *comma = text[0] ? "," : "";
	size_t taken = 0, used = strlen(text) + strlen(comma) + strlen(names[0]);
	char ranges[HOST_LIST_NAME_SIZE] = "";

	while (taken < count) {
		size_t length = range_length(names + taken, count - taken);
		struct numbered from = split_name(names[taken]);
		char range[2 * DIGITS_MAX + 8];

		snprintf(range, sizeof(range), ",%0*u", from.width, from.number);
		if (length > 1)
			TEXT_APPEND(range, "-%0*zu", from.width, from.number + length - 1);
		if (!differ_in_number(&first, &from) ||
		    strlen(ranges) + strlen(range) >= sizeof(ranges) ||
		    used + strlen(ranges) + strlen(range) >= room)
			break;
		TEXT_APPEND(ranges, "%s", range);
		taken += length;
	}
	if (taken > 1)
		text_append(text, room, "%s%.*s[%s]%s", comma, first.prefix, first.name, ranges + 1,
			    first.suffix);
	else if ((taken = used < room))
		text_append(text, room, "%s%s", comma, names[0]);
	return taken;
}

void host_names_format(char *text, size_t size, const char *const *names, size_t count)
{
	size_t done = 0, taken = 1;

	text[0] = '\0';
	for (; done < count && taken; done += taken)
		taken = append_word(text, size - MORE_SIZE, names + done, count - done);
	if (done < count)
		text_append(text, size, done ? " and %zu more" : "%zu hosts", count - done);
}
