/* Implements a parser and a formatter for each type of value. */
#include "daemon/config/value.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "daemon/config/suggest.h"
#include "lib/base/quantity.h"

#define SEPARATORS ", \t"

static const char *const handshakes[] = {
	[HANDSHAKE_AUTO] = "auto", [HANDSHAKE_CM] = "cm", [HANDSHAKE_DIRECT] = "direct", NULL
};
static const char *const switches[] = { "no", "yes", "false", "true", "off", "on", "0", "1", NULL };

/* Writes the reason, and evaluates to false. */
#define refuse(why, ...) ((why)->text[0] = '\0', TEXT_APPEND((why)->text, __VA_ARGS__), false)

static void store(void *field, size_t size, uint64_t number)
{
	if (size == sizeof(uint8_t))
		*(uint8_t *)field = number;
	else if (size == sizeof(uint32_t))
		*(uint32_t *)field = number;
	else
		*(uint64_t *)field = number;
}

static uint64_t fetch(const void *field, size_t size)
{
	if (size == sizeof(uint8_t))
		return *(const uint8_t *)field;
	return size == sizeof(uint32_t) ? *(const uint32_t *)field : *(const uint64_t *)field;
}

static char *unquote(char *text)
{
	size_t length = strlen(text);

	if (length < 2 || !strchr("\"'", text[0]) || strchr(text + 1, text[0]) != text + length - 1)
		return text;
	do
		text[--length] = '\0';
	while (isblank((unsigned char)text[length - 1]));
	return text + 1 + strspn(text + 1, " \t");
}

static enum quantity_kind kind_of(const struct key *key)
{
	if (key->type == VALUE_DURATION)
		return QUANTITY_DURATION;
	if (key->type == VALUE_SPEED)
		return QUANTITY_SPEED;
	return key->type == VALUE_SIZE ? QUANTITY_SIZE : QUANTITY_NUMBER;
}

static bool parse_quantity(const struct key *key, void *field, const char *text,
			   struct value_text *why)
{
	static const char *const forms[] = {
		[VALUE_NUMBER] = "a whole number, with no separators",
		[VALUE_NUMBER_OR_AUTO] = "auto or a whole number, with no separators",
		[VALUE_DURATION] = "a time with its unit, such as 500ms, 1.5s or 2min",
		[VALUE_SIZE] = "a size, such as 512KiB or 64MiB",
		[VALUE_SPEED] = "auto or a speed in bits with its unit, such as 400Gb/s",
	};
	uint64_t amount;
	int error = quantity_parse(kind_of(key), text, &amount);

	if (key->type == VALUE_NUMBER_OR_AUTO && !strcasecmp(text, "auto")) {
		store(field, key->size, key->most + 1);
		return true;
	}
	if (key->type == VALUE_SPEED && !strcasecmp(text, "auto")) {
		store(field, key->size, 0);
		return true;
	}
	if (error == -EINVAL)
		return refuse(why, "\"%.80s\" is not %s", text, forms[key->type]);
	if (error || amount < key->least || amount > key->most)
		return refuse(why, "%.80s is not from %s to %s", text,
			      quantity_format(kind_of(key), key->least).text,
			      quantity_format(kind_of(key), key->most).text);
	store(field, key->size, amount);
	return true;
}

static bool parse_word(const struct key *key, void *field, char *text, struct value_text *why)
{
	bool is_switch = key->type == VALUE_SWITCH;
	const char *const *words = is_switch ? switches : handshakes;
	const char *choices = is_switch ? "yes or no" : "auto, cm or direct";
	struct suggestion near = { .given = text };

	for (char *c = text; *c; c++)
		*c = tolower((unsigned char)*c);
	for (size_t i = 0; words[i]; i++) {
		if (!strcmp(text, words[i])) {
			store(field, key->size, is_switch ? i % 2 : i);
			return true;
		}
		if (strlen(words[i]) > 1)
			suggestion_offer(&near, words[i]);
	}
	if (near.best)
		return refuse(why, "\"%.80s\" is not %s; did you mean %s?", text, choices,
			      near.best);
	return refuse(why, "\"%.80s\" is not %s", text, choices);
}

static bool parse_port(const char *text, uint16_t *port)
{
	uint64_t number;

	if (quantity_parse(QUANTITY_NUMBER, text, &number) || !number || number > UINT16_MAX)
		return false;
	*port = number;
	return true;
}

static bool parse_endpoint(struct endpoint *endpoint, const char *text, struct value_text *why)
{
	const char *colon = strrchr(text, ':');
	char host[INET6_ADDRSTRLEN + 3] = "127.0.0.1";

	*endpoint = (struct endpoint){ 0 };
	if (!text[0] || !strcasecmp(text, "off") || !strcasecmp(text, "no"))
		return true;
	if (colon && strncasecmp(text, "localhost:", colon - text + 1) != 0)
		text_copy(host, MIN(sizeof(host), (size_t)(colon - text) + 1), text);
	if (parse_port(colon ? colon + 1 : text, &endpoint->port) &&
	    (host[0] == '[' || !strchr(host, ':')) && address_parse(&endpoint->address, host))
		return true;
	return refuse(why,
		      "\"%.80s\" is not off, a port, or an IP address and a port, such as "
		      "0.0.0.0:9918 or [::]:9918",
		      text);
}

static bool parse_subnet(struct subnet *subnet, const char *text, struct value_text *why)
{
	const char *slash = strchrnul(text, '/');
	char address[INET6_ADDRSTRLEN + 3];
	uint64_t bits, prefix;

	text_copy(address, MIN(sizeof(address), (size_t)(slash - text) + 1), text);
	if (!address_parse(&subnet->address, address))
		return refuse(why,
			      "\"%.80s\" is not an IP address or a subnet, such as 192.0.2.0/24",
			      text);
	prefix = bits = address_is_ipv4(&subnet->address) ? 32 : 128;
	if (*slash && (quantity_parse(QUANTITY_NUMBER, slash + 1, &prefix) || prefix > bits))
		return refuse(why, "the prefix length of \"%.80s\" is not from 0 to %d", text,
			      (int)bits);
	subnet->prefix = prefix;
	return true;
}

static bool parse_device(const struct key *key, char *name, const char *text,
			 struct value_text *why)
{
	bool is_pattern = key->type == VALUE_PATTERNS || key->type == VALUE_EXPECTED_PORTS;
	const char *marks = is_pattern ? "_-.:*?[]!" : "_-.";
	size_t length = 0;

	while (text[length] &&
	       (isalnum((unsigned char)text[length]) || strchr(marks, text[length])))
		length++;
	if (!length || text[length] || length >= DEVICE_NAME_SIZE)
		return refuse(why, "\"%.80s\" is not a device's name, such as mlx5_0%s", text,
			      is_pattern ? ", mlx5_0:1 or mlx5_*" : "");
	text_copy(name, DEVICE_NAME_SIZE, text);
	return true;
}

/* A device, a device and a port, an address or a subnet. `text` is modified. */
static bool parse_rail_match(const struct key *key, struct rail_match *match, char *text,
			     struct value_text *why)
{
	char *colon = strchr(text, ':');
	struct subnet subnet;
	uint64_t port = 0;

	*match = (struct rail_match){ 0 };
	if (strchr(text, '/') || colon != strrchr(text, ':') ||
	    (text[0] && !text[strspn(text, "0123456789.")])) {
		if (!parse_subnet(&subnet, text, why))
			return false;
		match->address = subnet.address;
		match->prefix = subnet.prefix;
		return true;
	}
	if (colon &&
	    (quantity_parse(QUANTITY_NUMBER, colon + 1, &port) || !port || port > UINT8_MAX))
		return refuse(why, "the port of \"%.80s\" is not from 1 to %d", text, UINT8_MAX);
	if (colon)
		*colon = '\0';
	match->port = port;
	return parse_device(key, match->device, text, why);
}

static bool parse_rail_pair(const struct key *key, struct rail_map_entry *entry, char *text,
			    struct value_text *why)
{
	char *equals = strchr(text, '=');

	if (!equals || equals == text || !equals[1])
		return refuse(why,
			      "\"%.80s\" is not a rail here and a rail at the peer with no blanks, "
			      "such as mlx5_0=mlx5_4 or mlx5_0=10.4.0.0/16",
			      text);
	*equals = '\0';
	return parse_rail_match(key, &entry->ours, text, why) &&
	       parse_rail_match(key, &entry->theirs, equals + 1, why);
}

/* A pattern, which may be followed by @ and a speed. `text` is modified. */
static bool parse_expected_port(const struct key *key, struct expected_port *entry, char *text,
				struct value_text *why)
{
	char *speed = text;
	const char *pattern = strsep(&speed, "@");

	entry->speed = 0;
	/* Slurm's mlx5_[0-11] and mlx5_[0,2] would match fewer ports than were meant. */
	if (!fnmatch("*[[]*[0-9][0-9]*]*", pattern, 0) ||
	    !strchr(pattern, '[') != !strchr(pattern, ']'))
		return refuse(why,
			      "in \"%.80s\", brackets match one character, as in mlx5_[0-3]; "
			      "name the other devices one by one",
			      pattern);
	return parse_device(key, entry->pattern, pattern, why) &&
	       (!speed || parse_quantity(key_find("health", "speed"), &entry->speed, speed, why));
}

static bool parse_item(const struct key *key, void *slot, char *text, struct value_text *why)
{
	if (key->type == VALUE_EXPECTED_PORTS)
		return parse_expected_port(key, slot, text, why);
	if (key->type == VALUE_RAIL_PAIRS)
		return parse_rail_pair(key, slot, text, why);
	return key->type == VALUE_SUBNETS ? parse_subnet(slot, text, why)
					  : parse_device(key, slot, text, why);
}

static bool parse_group(char *name, const char *text, struct value_text *why)
{
	if (strlen(text) >= GROUP_NAME_SIZE || strpbrk(text, "\"',:;#"))
		return refuse(why, "\"%.80s\" is not the name or number of one group", text);
	text_copy(name, GROUP_NAME_SIZE, text);
	return true;
}

static bool parse_file(char *name, const char *text, struct value_text *why)
{
	if ((text[0] && text[0] != '/') || strlen(text) >= FILE_NAME_SIZE || strpbrk(text, "\"';#"))
		return refuse(
			why,
			"give the file's absolute path, such as /etc/rdmad/key, in at most %d "
			"bytes and without quotes, ; or #",
			FILE_NAME_SIZE - 1);
	text_copy(name, FILE_NAME_SIZE, text);
	return true;
}

static bool parse_list(const struct key *key, struct config *config, char *text,
		       struct value_text *why)
{
	uint32_t *count = (uint32_t *)((char *)config + key->count_offset);
	char *rest;

	if (!text[0])
		*count = 0;
	else if (!text[strspn(text, SEPARATORS)])
		return refuse(why, "\"%.80s\" names nothing; for an empty list, give no value",
			      text);
	for (char *item = strtok_r(text, SEPARATORS, &rest); item;
	     item = strtok_r(NULL, SEPARATORS, &rest)) {
		void *slot = (char *)config + key->offset + *count * (key->size / key->most);

		if (*count == key->most)
			return refuse(why, "the list holds at most %u entries", *count);
		if (!parse_item(key, slot, unquote(item), why))
			return false;
		++*count;
	}
	return true;
}

static bool add_host_entry(struct host_entries *entries, const char *text, struct value_text *why)
{
	size_t start = entries->start[entries->count], size = strlen(text) + 1;

	if (entries->count == WATCHED_HOSTS_MAX)
		return refuse(why, "the list holds at most %d hosts", WATCHED_HOSTS_MAX);
	if (start + size > sizeof(entries->text))
		return refuse(why, "the names take more than 64 KiB; put them in a file, as @FILE");
	memcpy(entries->text + start, text, size);
	entries->start[++entries->count] = start + size;
	return true;
}

/* A file is only named here, and config_load_watched_hosts() reads it. */
static bool parse_hosts(struct host_entries *entries, char *text, struct value_text *why)
{
	char file[FILE_NAME_SIZE];
	struct host_list list = { 0 };
	struct host_list_error error;
	bool valid = true;

	if (!text[0]) {
		entries->count = 0;
		return true;
	}
	if (text[0] == '@' && text[1] && !strpbrk(text, SEPARATORS "[]"))
		return parse_file(file, text + 1, why) && add_host_entry(entries, text, why);
	if (strchr(text, '@'))
		return refuse(why,
			      "give a file on a line of its own, as in hosts = @/etc/rdmad/hosts, "
			      "with no blank, comma or bracket in its path");
	for (char *quote = text; (quote = strpbrk(quote, "\"'"));)
		*quote = ' ';
	if (host_list_parse(&list, text, &error))
		valid = refuse(why, "%s", error.text);
	else if (!list.count)
		valid = refuse(why, "\"%.80s\" names nothing; for an empty list, give no value",
			       text);
	for (size_t i = 0; valid && i < list.count; i++)
		valid = add_host_entry(entries, list.names[i], why);
	host_list_clear(&list);
	return valid;
}

bool value_parse(const struct key *key, struct config *config, char *text, struct value_text *why)
{
	void *field = (char *)config + key->offset;

	text = unquote(text);
	if (key->type == VALUE_HOSTS)
		return parse_hosts(field, text, why);
	if (key_is_list(key))
		return parse_list(key, config, text, why);
	if (key->type == VALUE_GROUP)
		return parse_group(field, text, why);
	if (key->type == VALUE_FILE)
		return parse_file(field, text, why);
	if (key->type == VALUE_ENDPOINT)
		return parse_endpoint(field, text, why);
	if (key->type == VALUE_SWITCH || key->type == VALUE_HANDSHAKE)
		return parse_word(key, field, text, why);
	return parse_quantity(key, field, text, why);
}

size_t value_count(const struct key *key, const struct config *config)
{
	return key_is_list(key) ? fetch((const char *)config + key->count_offset, sizeof(uint32_t))
				: 1;
}

struct value_text endpoint_format(const struct endpoint *endpoint)
{
	struct value_text out = { "off" };

	if (endpoint->port)
		snprintf(out.text, sizeof(out.text),
			 address_is_ipv4(&endpoint->address) ? "%s:%u" : "[%s]:%u",
			 address_format(&endpoint->address).text, endpoint->port);
	return out;
}

static void append_rail_match(struct value_text *out, const struct rail_match *match)
{
	if (!match->device[0])
		TEXT_APPEND(out->text, "%s/%u", address_format(&match->address).text,
			    match->prefix);
	else if (match->port)
		TEXT_APPEND(out->text, "%s:%u", match->device, match->port);
	else
		TEXT_APPEND(out->text, "%s", match->device);
}

static struct value_text rail_pair_format(const struct rail_map_entry *entry)
{
	struct value_text out = { "" };

	append_rail_match(&out, &entry->ours);
	TEXT_APPEND(out.text, "=");
	append_rail_match(&out, &entry->theirs);
	return out;
}

static struct value_text expected_port_format(const struct expected_port *entry)
{
	struct value_text out;

	TEXT_COPY(out.text, entry->pattern);
	if (entry->speed)
		TEXT_APPEND(out.text, "@%s", quantity_format(QUANTITY_SPEED, entry->speed).text);
	return out;
}

struct value_text value_format(const struct key *key, const struct config *config, size_t index)
{
	const void *field =
		(const char *)config + key->offset + (index ? index * (key->size / key->most) : 0);
	const struct subnet *subnet = field;
	struct value_text out;

	switch (key->type) {
	case VALUE_NUMBER:
	case VALUE_DURATION:
	case VALUE_SIZE:
		TEXT_COPY(out.text, quantity_format(kind_of(key), fetch(field, key->size)).text);
		break;
	case VALUE_NUMBER_OR_AUTO:
		if (fetch(field, key->size) > key->most)
			return (struct value_text){ "auto" };
		TEXT_COPY(out.text, quantity_format(QUANTITY_NUMBER, fetch(field, key->size)).text);
		break;
	case VALUE_SPEED:
		if (!fetch(field, key->size))
			return (struct value_text){ "auto" };
		TEXT_COPY(out.text, quantity_format(QUANTITY_SPEED, fetch(field, key->size)).text);
		break;
	case VALUE_HOSTS:
		TEXT_COPY(out.text, config->watch.text + config->watch.start[index]);
		break;
	case VALUE_EXPECTED_PORTS:
		return expected_port_format(field);
	case VALUE_SWITCH:
		TEXT_COPY(out.text, switches[fetch(field, key->size)]);
		break;
	case VALUE_HANDSHAKE:
		TEXT_COPY(out.text, handshakes[fetch(field, key->size)]);
		break;
	case VALUE_ENDPOINT:
		return endpoint_format(field);
	case VALUE_RAIL_PAIRS:
		return rail_pair_format(field);
	case VALUE_SUBNETS:
		snprintf(out.text, sizeof(out.text), "%s/%u", address_format(&subnet->address).text,
			 subnet->prefix);
		break;
	default:
		TEXT_COPY(out.text, field);
	}
	return out;
}

bool value_equal(const struct key *key, const struct config *a, const struct config *b)
{
	size_t count = value_count(key, a);

	if (count != value_count(key, b))
		return false;
	for (size_t i = 0; i < count; i++)
		if (strcmp(value_format(key, a, i).text, value_format(key, b, i).text) != 0)
			return false;
	return true;
}
