/* In place of the library's own: it sends everything again that did not complete. */
#include "lib/base/util.h"
#include "lib/client/managed/reconcile.h"

enum reason reconcile(const struct unsettled *work UNUSED, const struct rx_state *peer UNUSED,
		      struct leeway leeway UNUSED)
{
	return REASON_NONE;
}
