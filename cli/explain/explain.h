/* rdmactl explain: finds the first RDMA error in a log and says what may have caused it. */
#pragma once

#include "cli/command.h"

extern const struct command command_explain;
