/*
 * rdmactl explain finds the first RDMA error in a log, and says what may have caused it.
 *
 * explain.c reads the files and gives their bytes to the scanner (scanner.h), which yields findings
 * (findings.h). The findings are decoded and ranked into a report (report.h, ranking.h), which is
 * printed as text or as JSON. A code on the command line becomes a report in lookup.c.
 */
#pragma once

#include "cli/command.h"

extern const struct command command_explain;
