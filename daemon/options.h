/* Reads the daemon's command line, and loads the configuration for the first time. */
#pragma once

#include "daemon/config/config.h"

#define OPTIONS_RUN (-1)

/* Returns OPTIONS_RUN if the daemon is to run. Any other value is the exit status. */
int options_read(int argc, char **argv, struct config_source *source, struct config *config);
