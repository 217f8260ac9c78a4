/* The daemon's command line, and the configuration that it leads to. */
#pragma once

#include "daemon/config/config.h"

#define CARRY_ON (-1)

/* Returns CARRY_ON if the daemon is to run, or else the exit status. */
int options_read(int argc, char **argv, struct config_source *source, struct config *config);
