/* Creating and destroying the real SRQs behind a program's SRQ, and their staging buffers. */
#include <stdlib.h>

#include "lib/adopt/srq.h"

#define STAGING_BUFFERS_MIN 16U
/*
 * Staging buffers are registered during a recovery, which waits for that. So they take at most
 * STAGING_BYTES_USUAL, unless STAGING_BUFFERS_MIN of them need more.
 */
#define STAGING_BYTES_USUAL ((uint64_t)2 << 20)
#define STAGING_BYTES_MAX ((uint64_t)256 << 20)
#define SIZE_GUESS (64U << 10) /* for an SRQ that has had no receive yet */
#define MESSAGE_MAX ((uint64_t)1 << 31)

static struct device *device_of(const struct real_srq *real)
{
	return real->away ? real->away->device : real->srq->context->device;
}

static struct staging staging_for(const struct real_srq *real)
{
	struct adopted_srq *srq = real->srq;
	struct staging staging = { 0 };

	lock_current(&srq->lock);
	staging.size =
		srq->log.peak_count ? MIN(MAX(srq->log.longest, 1), MESSAGE_MAX) : SIZE_GUESS;
	staging.count = MIN(srq->log.peak_count, STAGING_BYTES_USUAL / staging.size);
	pthread_mutex_unlock(srq->lock);
	staging.count = MAX(staging.count, STAGING_BUFFERS_MIN);
	staging.count = MIN(staging.count, MAX(STAGING_BYTES_MAX / staging.size, 1));
	staging.count = MIN(staging.count, srq->log.depth);
	if (real->away) /* each could complete on one CQ of ours, beside the sends */
		staging.count = MIN(staging.count, (uint32_t)device_of(real)->cq_size_max / 4);
	return staging;
}

int real_srq_add_staging(struct real_srq *real)
{
	struct staging staging = staging_for(real);
	struct adopted_srq *srq = real->srq;
	int error;

	staging.unused = calloc(staging.count, sizeof(*staging.unused));
	error = staging.unused
			? pages_register(real->verbs->pd, (size_t)staging.count * staging.size,
					 IBV_ACCESS_LOCAL_WRITE, &staging.mr)
			: -ENOMEM;
	if (error) {
		free(staging.unused);
		return error;
	}
	for (; staging.unused_count < staging.count; staging.unused_count++)
		staging.unused[staging.unused_count] = staging.unused_count;
	lock_current(&srq->lock);
	real->staging = staging;
	if (real->away)
		srq->set->group->shared_receives += staging.count;
	pthread_mutex_unlock(srq->lock);
	return 0;
}

void real_srq_drop_staging(struct real_srq *real)
{
	struct staging staging = real->staging;
	struct adopted_srq *srq = real->srq;

	if (!staging.mr)
		return;
	lock_current(&srq->lock);
	real->staging = (struct staging){ 0 };
	if (real->away)
		srq->set->group->shared_receives -= staging.count;
	pthread_mutex_unlock(srq->lock);
	pages_free(staging.mr);
	free(staging.unused);
}

static struct real_srq *allocate(struct adopted_srq *srq, struct ibv_srq *verbs,
				 struct domain_pd *away)
{
	struct real_srq *real = calloc(1, sizeof(*real));

	/* A program may take the SRQ from a QP of its own, and post to that. */
	if (!real || (!away && object_add(verbs, srq))) {
		free(real);
		errno = ENOMEM;
		return NULL;
	}
	*real = (struct real_srq){ .srq = srq, .verbs = verbs, .away = away };
	list_init(&real->node);
	lock_current(&srq->lock);
	list_append(&srq->real_srqs, &real->node);
	pthread_mutex_unlock(srq->lock);
	return real;
}

struct real_srq *real_srq_borrow(struct adopted_srq *srq)
{
	return allocate(srq, srq->verbs, NULL);
}

struct real_srq *real_srq_new(struct adopted_srq *srq, struct domain_pd *away, bool with_staging)
{
	struct ibv_srq_init_attr attr = {
		.srq_context = srq->verbs->srq_context,
		.attr = { .max_wr = srq->log.depth, .max_sge = away ? 1 : MAX(srq->log.sges, 1) },
	};
	struct ibv_srq *verbs = ibv_create_srq(away ? away->verbs.pd : srq->verbs->pd, &attr);
	struct real_srq *real = verbs ? allocate(srq, verbs, away) : NULL;
	int error;

	if (verbs && !real) {
		ibv_destroy_srq(verbs);
		errno = ENOMEM;
	}
	error = real && with_staging ? real_srq_add_staging(real) : 0;
	if (!error)
		return real;
	real_srq_free(real);
	errno = -error;
	return NULL;
}

void real_srq_free(struct real_srq *real)
{
	struct adopted_srq *srq = real->srq;

	lock_current(&srq->lock);
	list_remove(&real->node);
	pthread_mutex_unlock(srq->lock);
	real_srq_drop_staging(real);
	if (!real->away)
		object_remove(real->verbs);
	if (real->verbs != srq->verbs)
		destroyer_add(device_of(real)->destroyer, destroy_srq, real->verbs);
	free(real);
}

void real_srq_free_if_unused(struct real_srq *real)
{
	if (!real->users && (real->away || real->is_retired) && real->verbs != real->srq->verbs)
		real_srq_free(real);
}
