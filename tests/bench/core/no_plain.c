/* Stubs for the io_plain_*() calls, because the core model has no plain peers. */
#include <errno.h>

#include "daemon/core/common/io.h"

int io_plain_resolve(struct connection *owner UNUSED, const struct address *local UNUSED,
		     const struct address *remote UNUSED, uint32_t traffic_class UNUSED,
		     struct plain_id **id UNUSED)
{
	return -ENODEV;
}

int io_plain_connect(struct plain_id *id UNUSED, const struct plain_offer *offer UNUSED)
{
	return -ENODEV;
}

int io_plain_accept(struct plain_id *id UNUSED, const struct plain_offer *offer UNUSED)
{
	return -ENODEV;
}

int io_plain_setup(struct plain_id *id UNUSED, struct qp_setup *setup UNUSED)
{
	return -ENODEV;
}

int io_plain_establish(struct plain_id *id UNUSED)
{
	return -ENODEV;
}

int io_plain_listen(struct listener *owner UNUSED, struct plain_port **port UNUSED)
{
	return -ENODEV;
}

void io_plain_reject(struct plain_id *id UNUSED, const struct private_data *data UNUSED)
{
}

void io_plain_free(struct plain_id *id UNUSED)
{
}

void io_plain_unlisten(struct plain_port *port UNUSED)
{
}
