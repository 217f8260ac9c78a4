/* Implements dmabuf.h. */
#include "lib/client/managed/dmabuf.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/verbs/qp.h"

static int add(struct table *dmabufs, const struct dmabuf *wanted, struct dmabuf **out)
{
	struct dmabuf *dmabuf = malloc(sizeof(*dmabuf));
	int error;

	if (!dmabuf)
		return -ENOMEM;
	*dmabuf = *wanted;
	error = table_add(dmabufs, &dmabuf->entry, dmabuf, &dmabuf->id, sizeof(dmabuf->id));
	if (error)
		free(dmabuf);
	else
		*out = dmabuf;
	return error;
}

int dmabuf_hold(struct table *dmabufs, int fd, struct dmabuf **out)
{
	struct dmabuf wanted = { .users = 1 }, *known;
	struct stat status;
	int error;

	if (fstat(fd, &status))
		return verbs_errno();
	wanted.id.device = status.st_dev;
	wanted.id.inode = status.st_ino;
	known = table_find(dmabufs, &wanted.id, sizeof(wanted.id));
	if (known) {
		known->users++;
		*out = known;
		return 0;
	}
	wanted.fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (wanted.fd < 0)
		return verbs_errno();
	error = add(dmabufs, &wanted, out);
	if (error)
		close(wanted.fd);
	return error;
}

struct dmabuf *dmabuf_release(struct table *dmabufs, struct dmabuf *dmabuf)
{
	if (!dmabuf || --dmabuf->users)
		return NULL;
	table_remove(dmabufs, &dmabuf->entry);
	return dmabuf;
}

void dmabuf_free(struct dmabuf *dmabuf)
{
	if (dmabuf)
		close(dmabuf->fd);
	free(dmabuf);
}
