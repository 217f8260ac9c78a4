/*
 * Replaces the library's reconcile() with one that posts every unfinished request again. Tests use
 * it to show that the checker notices duplicates.
 */
#include "lib/base/util.h"
#include "lib/client/managed/reconcile.h"

enum reason reconcile(const struct open_sends *work UNUSED, const struct rx_state *peer UNUSED,
		      struct replay_policy policy UNUSED)
{
	return REASON_NONE;
}
