/* Finds the library that rdmactl run preloads, and builds LD_PRELOAD. The caller frees results. */
#pragma once

#define STUB_FILE "librdmad-preload.so"

/* Returns where the stub should be. It may not exist. */
char *stub_path(void);
/* Returns `stub`, followed by the entries of `inherited` that are not a stub. That may be NULL. */
char *preload_list(const char *stub, const char *inherited);
