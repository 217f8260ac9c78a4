/*
 * Fuzzes the configuration parser. An input must either give error messages in printable text, or
 * print as a file that parses to the same values.
 */
#include <stdlib.h>
#include <string.h>

#include "daemon/config/value.h"
#include "tests/fuzz/fuzz.h"

static struct config_errors errors;

static bool parse(struct config *config, const char *text, size_t size)
{
	char *terminated = strndup(text, size);

	ENSURE(terminated);
	errors.count = 0;
	config_init(config);
	config_parse(config, "fuzz.conf", terminated, &errors);
	free(terminated);
	config_check(config, &errors);
	return !errors.count;
}

static char *print(const struct config *config, size_t *size)
{
	char *text;
	FILE *stream = open_memstream(&text, size);

	ENSURE(stream);
	config_print(config, stream);
	ENSURE(!fclose(stream));
	return text;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	static struct config config, again;
	char *text;

	if (!parse(&config, (const char *)bytes, size)) {
		for (unsigned int i = 0; i < MIN(errors.count, CONFIG_ERRORS_MAX); i++) {
			ENSURE(!strncmp(errors.text[i], "fuzz.conf:", strlen("fuzz.conf:")));
			ENSURE(is_plain(errors.text[i], strlen(errors.text[i]), false));
		}
		return 0;
	}
	text = print(&config, &size);
	ENSURE(is_plain(text, size, true) && parse(&again, text, size));
	for (size_t i = 0; i < key_count; i++)
		ENSURE(value_equal(&keys[i], &config, &again));
	free(text);
	return 0;
}

void fuzz_seeds(void)
{
	static struct config config;
	size_t size;
	char *text;

	config_init(&config);
	text = print(&config, &size);
	seed_add(text, size);
	free(text);
	seed_add_text(
		"\xef\xbb\xbfversion = '1'\r\n [Devices] ; all\r\n\tuse = \"mlx5_*\", rxe0:1 # two\r\n");
	seed_add_text(
		"[access]\nallow = 192.0.2.0/24 [2001:db8::1]/64\nadmin-group: 'some users'\n");
	seed_add_text("[health]\nports = mlx5_[0-3]@2.5G, rxe0:1\nspeed = 100 Mb/s\n");
	seed_add_text("[watch]\nhosts = gpu[08-10,12], 192.0.2.1\nhosts = @/etc/rdmad/hosts\n");
	seed_add_text("[metrics]\nlisten = [::1]:9918\n[backoff]\nfirst = .5 s\nmax=1.25min\n");
	seed_add_text(
		"[connections]\ntraffic_class = 0x6a\n[user_quota]\nbuffered_output = 1.5G\n");
}
