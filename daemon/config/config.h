/*
 * The daemon's configuration, which rdmad.conf(5) describes. It is built in layers: the defaults,
 * the main file, its drop-ins and the command line, each overriding the one before.
 *
 * keys.c has a table of all keys, which drives parsing, printing and comparing. Errors are
 * collected in a struct config_errors, so that one run can report several. Only load.c and
 * key_file.c do I/O.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "daemon/core/common/limits.h"
#include "daemon/core/common/settings.h"
#include "lib/base/host_list.h"

#define CONFIG_FILE SYSCONFDIR "/rdmad/rdmad.conf"
/* Raise this only if an existing file would change its meaning. New keys do not raise it. */
#define CONFIG_VERSION 1
#define CONFIG_KEYS_MAX 64
#define PATTERNS_MAX 32
#define EXPECTED_PORTS_MAX 64
#define FLAPS_MAX 16
#define GROUP_NAME_SIZE 256
#define FILE_NAME_SIZE 256
#define SHARED_KEYS_MAX 2
#define KEY_ID_SIZE 8
#define CONFIG_ERRORS_MAX 20
#define NO_GROUP ((gid_t)-1)

struct patterns {
	char pattern[PATTERNS_MAX][DEVICE_NAME_SIZE];
	uint32_t count;
};

/* An entry of [health] ports. */
struct expected_port {
	char pattern[DEVICE_NAME_SIZE];
	uint32_t speed;
};

/* What rdmactl health expects. A speed is in Mb/s, and 0 where none is set. */
struct health_settings {
	struct expected_port ports[EXPECTED_PORTS_MAX];
	uint32_t port_count, min_ports, speed;
	uint32_t flaps; /* so many link-downs within the window make a port unfit; 0 for never */
	usec_t flap_window;
};

/* The entries of [watch] hosts, with their ranges expanded. Each is a name or an @FILE. */
struct host_entries {
	uint32_t count;
	uint16_t
		start[WATCHED_HOSTS_MAX + 1]; /* in the text, and then where its free part starts */
	char text[UINT16_MAX];
};

/* Port 0 means that nothing listens. */
struct endpoint {
	struct address address;
	uint16_t port;
};

struct shared_key {
	uint8_t secret[32];
	uint8_t id[KEY_ID_SIZE];
};

/* The contents of the key file: see key_file.h. */
struct keyring {
	struct shared_key keys[SHARED_KEYS_MAX];
	unsigned int count;
	enum refusal refusal; /* why the file cannot be used, or 0 */
};

/* Where a value was set: "FILE:LINE" or an option's name. Empty for a default. */
struct origin {
	char text[256];
};

struct config {
	struct settings settings;
	struct patterns use, exclude;
	char admin_group[GROUP_NAME_SIZE];
	gid_t admin_gid;
	char key_file[FILE_NAME_SIZE];
	struct keyring keyring;
	struct endpoint metrics;
	bool process_names; /* in the metrics over HTTP */
	struct health_settings health;
	struct host_entries watch;
	struct host_list watched_hosts;		/* see config_load_watched_hosts() */
	struct origin origins[CONFIG_KEYS_MAX]; /* in the order of the key table */
};

/*
 * `count` includes all errors, but only the first CONFIG_ERRORS_MAX are kept, each as one line of
 * printable text.
 */
struct config_errors {
	unsigned int count;
	char text[CONFIG_ERRORS_MAX][640];
};

/* The options from the command line. NULL leaves the choice to the default or to the files. */
struct config_source {
	const char *file, *handshake, *force_fallback;
};

void config_errors_add(struct config_errors *errors, const char *format, ...) PRINTF_LIKE(2, 3);

void config_init(struct config *config);
/* Applies the text of one file. After an error, the configuration must not be used. */
void config_parse(struct config *config, const char *file, const char *text,
		  struct config_errors *errors);
void config_override(struct config *config, const struct config_source *source,
		     struct config_errors *errors);
/* Sets keys whose default is the value of another key. */
void config_derive(struct config *config);
/* Looks for values that contradict each other. */
void config_check(const struct config *config, struct config_errors *errors);
/* Prints a file that parses to the same values, with the origin of each that is not a default. */
void config_print(const struct config *config, FILE *to);

/* These can block, on a file system or on the name service. */
void config_load(struct config *config, const struct config_source *source,
		 struct config_errors *errors);
void config_find_admin_group(struct config *config, struct config_errors *errors);
/*
 * Reads the files that [watch] names, and leaves out one that has an error. The caller frees the
 * result with host_list_clear().
 */
void config_load_watched_hosts(struct config *config, struct config_errors *errors);
