/* Implements the defaults, the command line's overrides, the checks across keys, and printing. */
#include "daemon/config/config.h"

#include <stdarg.h>
#include <string.h>

#include "daemon/config/value.h"

#define ADMIN_GROUP "rdmad-admin"
#define ORIGIN_COLUMN 36

void config_errors_add(struct config_errors *errors, const char *format, ...)
{
	unsigned int index = errors->count++;
	va_list arguments;

	if (index >= CONFIG_ERRORS_MAX)
		return;
	va_start(arguments, format);
	vsnprintf(errors->text[index], sizeof(errors->text[index]), format, arguments);
	va_end(arguments);
	text_make_printable(errors->text[index]);
}

void config_init(struct config *config)
{
	memset(config, 0, sizeof(*config));
	config->settings = settings_default();
	TEXT_COPY(config->admin_group, ADMIN_GROUP);
	config->admin_gid = NO_GROUP;
	config->health.min_ports = 1;
	config->health.flaps = 3;
	config->health.flap_window = 600 * SECOND;
}

static void override(struct config *config, const char *option, const char *name, const char *text,
		     struct config_errors *errors)
{
	const struct key *key = key_find("connections", name);
	struct value_text copy, why;

	if (!text)
		return;
	TEXT_COPY(copy.text, text);
	TEXT_COPY(config->origins[key - keys].text, option);
	if (!value_parse(key, config, copy.text, &why))
		config_errors_add(errors, "%s: %s", option, why.text);
}

void config_override(struct config *config, const struct config_source *source,
		     struct config_errors *errors)
{
	override(config, "--handshake", "handshake", source->handshake, errors);
	override(config, "--force-fallback", "force_fallback", source->force_fallback, errors);
}

void config_derive(struct config *config)
{
	const struct origin *general = key_origin(key_find("connections", "ack_timeout"), config);
	struct origin *managed =
		&config->origins[key_find("connections", "managed_ack_timeout") - keys];

	if (general->text[0] && !managed->text[0]) {
		config->settings.managed_ack_timeout = config->settings.ack_timeout;
		*managed = *general;
	}
}

static void check_order(const struct config *config, const char *section, usec_t first_time,
			usec_t max_time, struct config_errors *errors)
{
	const struct key *first = key_find(section, "first"), *max = key_find(section, "max");
	const char *origin = key_origin(first, config)->text;

	if (first_time > max_time)
		config_errors_add(errors, "%s: [%s] first, %s, is longer than max, %s",
				  origin[0] ? origin : key_origin(max, config)->text, section,
				  value_format(first, config, 0).text,
				  value_format(max, config, 0).text);
}

void config_check(const struct config *config, struct config_errors *errors)
{
	const struct settings *settings = &config->settings;

	check_order(config, "backoff", settings->backoff_first, settings->backoff_max, errors);
	check_order(config, "hold_down", settings->hold_down_first, settings->hold_down_max,
		    errors);
}

static void print_key(const struct key *key, const struct config *config, FILE *to)
{
	size_t count = value_count(key, config);
	const char *origin = key_origin(key, config)->text;
	int width = 0;

	for (size_t i = 0; i < MAX(count, 1); i++) {
		struct value_text value = { "" };

		if (count)
			value = value_format(key, config, i);
		if (i)
			fputc('\n', to);
		width = fprintf(to, "%s =%s%s", key->name, value.text[0] ? " " : "", value.text);
	}
	if (origin[0])
		fprintf(to, "%*s# %s", MAX(ORIGIN_COLUMN - width, 1), "", origin);
	fputc('\n', to);
}

void config_print(const struct config *config, FILE *to)
{
	fprintf(to, "version = %d\n", CONFIG_VERSION);
	for (size_t i = 0; i < key_count; i++) {
		if (!i || strcmp(keys[i].section, keys[i - 1].section) != 0)
			fprintf(to, "\n[%s]\n", keys[i].section);
		print_key(&keys[i], config, to);
	}
}
