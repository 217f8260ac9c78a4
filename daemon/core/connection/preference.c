/*
 * Telling the peer which device the application prefers. path/choice.c acts on both preferences.
 *
 * Each end names its device in every STATE, and the acceptor in ACCEPTED too. The dialler thus
 * knows the acceptor's before the first QP, and learns it again after a restart or a rename.
 */
#include <string.h>

#include "daemon/core/common/rails.h"
#include "daemon/core/connection/handlers.h"

bool preference_is_met(const char *preferred, const struct rails *rails,
		       const struct address *address)
{
	const struct rail *rail = rails_find(rails, address);

	return !preferred[0] || (rail && !strcmp(rail->device, preferred));
}

/*
 * A preference is never withdrawn, and a restarted daemon may send STATE before it knows its own. A
 * STATE can overtake another on a second socket, so each change is checked by asking again.
 */
void preference_learn_from_state(struct connection *conn, const struct peer_message *state)
{
	if (!state->preferred[0] || !strcmp(state->preferred, conn->peer_preferred) ||
	    connection_is(conn, IN(CONN_REQUESTING) | IN(CONN_CLOSED)))
		return;
	TEXT_COPY(conn->peer_preferred, state->preferred);
	connection_handle(conn, EVENT_REVIEW, NULL);
	exchange_sync(conn);
}
