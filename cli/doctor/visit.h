/* Has another host examined: by this host's daemon, or without one, by rdmactl itself. */
#pragma once

#include "lib/doctor/rules/examination.h"

/* Returns an exit status, and complains. The caller frees *peer, which may be NULL. */
int visit(const char *host, const struct facts *own, struct examination *examination,
	  struct facts **peer);
