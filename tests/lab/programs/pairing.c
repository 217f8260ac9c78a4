/* Implements pair_up(). */
#include "pairing.h"

#include <string.h>

#include "say.h"

int pairing_depth = 32;

struct pairing pair_up(const char *host, int port, void *memory, size_t size, bool in_group)
{
	struct rdmac_listener *listener;
	struct rdmac_options *options;
	struct rdmac_request *request;
	struct pairing pair = { 0 };
	struct rdmac_mr *mr;

	must(rdmac_open(&pair.client));
	must(rdmac_reg_mr(
		rdmac_default_domain(pair.client), memory, size,
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC, &mr));
	pair.own = (struct window){ (uintptr_t)memory, rdmac_mr_key(mr) };
	must(rdmac_options_new(&options));
	must(rdmac_options_set(options, RDMAC_OPT_MANAGED, 1));
	must(rdmac_options_set(options, RDMAC_OPT_SEND_DEPTH, pairing_depth));
	must(rdmac_options_set(options, RDMAC_OPT_INLINE_SIZE, sizeof(uint64_t)));
	must(rdmac_options_set_private_data(options, &pair.own, sizeof(pair.own)));
	if (in_group)
		must(rdmac_group_new(pair.client, NULL, &pair.group));
	must(rdmac_options_set_group(options, pair.group));
	if (!strcmp(host, "--listen")) {
		must(rdmac_listen(pair.client, port, options, &listener));
		say("listening", "\"port\": %d", port);
		must(rdmac_next_request(listener, RDMAC_FOREVER, &request));
		must(rdmac_accept(request, NULL, &pair.conn));
	} else {
		must(rdmac_connect(pair.client, host, port, options, &pair.conn));
	}
	rdmac_options_free(options);
	must(rdmac_conn_private_data(pair.conn, &pair.peer, sizeof(pair.peer)));
	return pair;
}
