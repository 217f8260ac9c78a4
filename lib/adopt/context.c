/* Opening and closing the program's contexts. */
#include "lib/adopt/context.h"

#include <stdlib.h>

#include "lib/adopt/qp.h"

#define DESTROYER_POLL_MS 1

static _Thread_local int cancel_state;

void process_lock(void)
{
	cancel_state = cancellation_off();
	pthread_mutex_lock(&process.client->lock);
}

void process_unlock(void)
{
	pthread_mutex_unlock(&process.client->lock);
	cancellation_restore(cancel_state);
}

static void replace_calls(struct adopted_context *context)
{
	struct verbs_context *extended = verbs_get_ctx_op(context->verbs, create_cq_ex);
	struct ibv_context_ops *ops = &context->verbs->ops;

	ops->post_send = adopt_post_send;
	ops->post_recv = adopt_post_recv;
	ops->post_srq_recv = adopt_post_srq_recv;
	ops->poll_cq = adopt_poll_cq;
	ops->req_notify_cq = adopt_req_notify_cq;
	if (ops->alloc_mw && ops->bind_mw) {
		ops->alloc_mw = adopt_alloc_mw;
		ops->bind_mw = adopt_bind_mw;
	}
	if (extended) {
		context->create_cq_ex = extended->create_cq_ex;
		extended->create_cq_ex = adopt_create_cq_ex;
	}
	extended = verbs_get_ctx_op(context->verbs, create_qp_ex);
	if (extended) {
		context->create_qp_ex = extended->create_qp_ex;
		extended->create_qp_ex = adopt_create_qp_ex;
	}
}

void context_restore_calls(const struct adopted_context *context)
{
	context->verbs->ops = context->ops;
	if (context->create_cq_ex)
		verbs_get_ctx(context->verbs)->create_cq_ex = context->create_cq_ex;
	if (context->create_qp_ex)
		verbs_get_ctx(context->verbs)->create_qp_ex = context->create_qp_ex;
}

/* Without memory the context stays unknown, and works as it would without the layer. */
static void context_add(struct ibv_context *verbs)
{
	struct adopted_context *context = calloc(1, sizeof(*context));

	if (!context || device_borrow(verbs, &context->device)) {
		free(context);
		return;
	}
	context->verbs = verbs;
	context->ops = verbs->ops;
	list_init(&context->node);
	list_init(&context->pds);
	list_init(&context->cqs);
	list_init(&context->srqs);
	list_init(&context->qps);
	list_init(&context->event_doorbell.due);
	if (object_add(verbs, context)) {
		device_give_back(context->device);
		free(context);
		return;
	}
	list_append(&process.contexts, &context->node);
	replace_calls(context);
}

struct ibv_context *adopt_ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *verbs = ibv_open_device(device);

	if (verbs && device->transport_type == IBV_TRANSPORT_IB && process_connect()) {
		process_lock();
		context_add(verbs);
		process_unlock();
	}
	return verbs;
}

struct ibv_pd *context_doorbell_pd(struct adopted_context *context)
{
	if (!context->doorbell_pd)
		context->doorbell_pd = ibv_alloc_pd(context->verbs);
	return context->doorbell_pd;
}

int doorbell_move_to_error(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	int error = -ibv_modify_qp(
		qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

	return error ? error : qp_move_to_error(qp);
}

void context_await_destroyer(struct adopted_context *context)
{
	while (!destroyer_is_idle(context->device->destroyer)) {
		struct wait pause = wait_begin(DESTROYER_POLL_MS);

		wait_on(&pause, &process.client->changed, &process.client->lock);
	}
}

/* A program may close a context without destroying what it has made there. */
static void context_free(struct adopted_context *context)
{
	list_each(qp, &context->qps, struct adopted_qp, node)
		qp_free(qp);
	list_each(srq, &context->srqs, struct adopted_srq, node)
		srq_free(srq);
	context_await_destroyer(context);
	list_each(cq, &context->cqs, struct adopted_cq, node) {
		extended_cq_free(cq->extended);
		cq_free(cq);
	}
	list_each(pd, &context->pds, struct adopted_pd, node)
		pd_free(pd);
	event_doorbell_free(&context->event_doorbell);
	if (context->doorbell_pd)
		ibv_dealloc_pd(context->doorbell_pd);
	device_give_back(context->device);
	context_restore_calls(context);
	object_remove(context->verbs);
	list_remove(&context->node);
	free(context);
}

int adopt_ibv_close_device(struct ibv_context *verbs)
{
	struct adopted_context *context = context_find(verbs);

	if (context) {
		process_lock();
		context_free(context);
		process_unlock();
	}
	return ibv_close_device(verbs);
}
