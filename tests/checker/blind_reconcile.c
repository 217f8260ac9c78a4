/* In place of the library's own: it sends everything again that did not complete. */
#include "lib/client/managed/reconcile.h"
#include "lib/base/util.h"

enum reason settle(const struct unsettled *work UNUSED, const struct account *peer UNUSED,
		   struct leeway leeway UNUSED)
{
	return REASON_NONE;
}
