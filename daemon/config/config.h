/*
 * The configuration: defaults, then the main file, its drop-ins and the command line, each on top
 * of the last. Only load.c does I/O. rdmad.conf(5) is the manual.
 */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "daemon/core/common/settings.h"

#define CONFIG_FILE "/etc/rdmad/rdmad.conf"
/* Raised only when a file could mean something else than it did. New keys do not raise it. */
#define CONFIG_VERSION 1
#define CONFIG_KEYS_MAX 64
#define PATTERNS_MAX 32
#define GROUP_NAME_SIZE 256
#define CONFIG_ERRORS_MAX 20
#define NO_GROUP ((gid_t)-1)

struct patterns {
	char pattern[PATTERNS_MAX][DEVICE_NAME_SIZE];
	uint32_t count;
};

/* Port 0 is none. */
struct endpoint {
	struct address address;
	uint16_t port;
};

/* "FILE:LINE" or an option's name. Empty for a default. */
struct origin {
	char text[256];
};

struct config {
	struct settings settings;
	struct patterns use, exclude;
	char admin_group[GROUP_NAME_SIZE];
	gid_t admin_gid;
	struct endpoint metrics;
	struct origin origins[CONFIG_KEYS_MAX]; /* in the order of the key table */
};

/* The first CONFIG_ERRORS_MAX are kept. Each is one line of printable text. */
struct config_errors {
	unsigned int count;
	char text[CONFIG_ERRORS_MAX][640];
};

/* What the command line says. A NULL leaves the choice to the default or to the files. */
struct config_source {
	const char *file, *handshake, *force_fallback;
};

void config_errors_add(struct config_errors *config_errors, const char *format, ...)
	PRINTF_LIKE(2, 3);

void config_init(struct config *config);
/* Lays one file over it. After a mistake, the configuration is not to be used. */
void config_parse(struct config *config, const char *file, const char *text,
		  struct config_errors *config_errors);
void config_override(struct config *config, const struct config_source *source,
		     struct config_errors *config_errors);
/* Gives keys that were not set the value of the key that they follow. */
void config_derive(struct config *config);
/* Looks for values that contradict each other. */
void config_check(const struct config *config, struct config_errors *config_errors);
/* As a file that reads back the same, with the origin of each value that is not a default. */
void config_print(const struct config *config, FILE *to);

/* Both can block, on a file system or on the name service. */
void config_load(struct config *config, const struct config_source *source,
		 struct config_errors *config_errors);
void config_find_admin_group(struct config *config, struct config_errors *config_errors);
