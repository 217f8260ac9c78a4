/* Implements shared_receives.h. */
#include "tests/checker/shared_receives.h"

#include <stdlib.h>
#include <string.h>

#include "tests/checker/state.h"

struct buffer {
	struct message message; /* all POISON while it is not posted */
	bool is_posted;
};

struct shared_receives {
	struct rdmac_group *group;
	struct checker_ops ops;
	const char *violation;
	uint32_t key;
	unsigned int count, posted;
	struct buffer buffers[];
};

static void violate(struct shared_receives *shared, const char *text)
{
	if (!shared->violation)
		shared->violation = text;
}

static void post(struct shared_receives *shared, unsigned int index)
{
	static const struct message unwritten;
	struct message *message = &shared->buffers[index].message;
	struct ibv_sge sges[] = {
		{ (uintptr_t)&message->header, sizeof(message->header), shared->key },
		{ (uintptr_t)message->payload, sizeof(message->payload), shared->key },
	};

	if (memcmp(message, &unwritten, sizeof(unwritten)) != 0)
		violate(shared, "a buffer was written to after it had completed");
	if (rdmac_group_post_recv(shared->group,
				  &(struct ibv_recv_wr){ RECEIVE_ID | index, NULL, sges, 2 }, NULL))
		violate(shared, "the group refused a receive, although it had room");
	shared->buffers[index].is_posted = true;
	shared->posted++;
}

void shared_receives_refill(struct shared_receives *shared)
{
	for (unsigned int i = 0; shared->posted < shared->count; i++)
		if (!shared->buffers[i].is_posted)
			post(shared, i);
}

static int make_group(struct rdmac *client, unsigned int depth, struct rdmac_group **group)
{
	struct rdmac_options *options = NULL;
	bool failed = rdmac_options_new(&options) ||
		      rdmac_options_set(options, RDMAC_OPT_SRQ_DEPTH, depth) ||
		      rdmac_options_set(options, RDMAC_OPT_RECV_SGE, CHECKER_RECV_SGE) ||
		      rdmac_group_new(client, options, group);

	rdmac_options_free(options);
	return failed;
}

struct shared_receives *shared_receives_new(struct rdmac *client, unsigned int count,
					    struct rdmac_group **group)
{
	size_t size = count * sizeof(struct buffer);
	struct shared_receives *shared = calloc(1, sizeof(*shared) + size);
	struct rdmac_mr *mr;

	if (!shared || make_group(client, count, group) ||
	    rdmac_reg_mr(rdmac_default_domain(client), shared->buffers, size,
			 IBV_ACCESS_LOCAL_WRITE, &mr)) {
		free(shared);
		return NULL;
	}
	shared->group = *group;
	shared->key = rdmac_mr_key(mr);
	shared->count = count;
	shared_receives_refill(shared);
	return shared;
}

static int post_nothing(void *conn, struct ibv_recv_wr *wr)
{
	(void)conn;
	(void)wr;
	return 0;
}

void shared_receives_serve(struct shared_receives *shared, struct checker *checker)
{
	shared->ops = *checker->ops;
	shared->ops.post_recv = post_nothing;
	checker->ops = &shared->ops;
}

void shared_receives_take(struct shared_receives *shared, struct checker *checker,
			  struct ibv_wc *wc)
{
	uint64_t index = wc->wr_id & ~RECEIVE_ID;
	struct buffer *buffer;

	if (!(wc->wr_id & RECEIVE_ID))
		return;
	if (index >= shared->count || !shared->buffers[index].is_posted) {
		violate(shared, "a receive completed that was not posted");
		return;
	}
	if (wc->status)
		violate(shared, "a shared receive failed");
	buffer = &shared->buffers[index];
	if (checker) {
		checker->arena.inbox[checker->receives_taken % CHECKER_DEPTH] = buffer->message;
		wc->wr_id = RECEIVE_ID | checker->receives_taken;
	}
	memset(buffer, POISON, sizeof(*buffer));
	shared->posted--;
}

unsigned int shared_receives_posted(const struct shared_receives *shared)
{
	return shared->posted;
}

const char *shared_receives_violation(const struct shared_receives *shared)
{
	return shared->violation;
}
