/* Models the objects of libibverbs. These definitions replace the real library's at link time. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/client/domain.h"
#include "lib/verbs/device_id.h"
#include "tests/sim/rc.h"
#include "tests/sim/sockets.h"

#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

struct entry {
	struct list node;
	struct ibv_wc wc;
	unsigned int slots; /* of the send queue, which polling it frees */
};

struct model_channel {
	struct ibv_comp_channel verbs;
	unsigned int cqs; /* unlike verbs.refcnt, it also falls when destroying a CQ fails */
	struct list events;
	bool owns_fd;
};

static struct ibv_device devices[NICS] = { { .name = "rxe0" }, { .name = "rxe1" } };
static struct table qps;
unsigned int rc_without_paging, rc_without_dmabuf, rc_reuses_keys;
bool rc_cq_events;
struct rc_memlock rc_memlock[HOSTS];

struct model_qp *model_qp(struct ibv_qp *qp)
{
	return (struct model_qp *)qp;
}

struct model_cq *model_cq(struct ibv_cq *cq)
{
	return (struct model_cq *)cq;
}

struct model_context *model_context(struct ibv_context *context)
{
	return (struct model_context *)context;
}

static struct model_pd *model_pd(struct ibv_pd *pd)
{
	return (struct model_pd *)pd;
}

static struct model_channel *model_channel(struct ibv_comp_channel *channel)
{
	return (struct model_channel *)channel;
}

static struct rc_memlock *memlock_of(struct ibv_context *context)
{
	static struct rc_memlock of_daemons;
	const struct model_context *model = model_context(context);

	return model->is_applications ? &rc_memlock[model->nic->host->index] : &of_daemons;
}

static void *try_new(size_t size)
{
	return allocation_fails() ? NULL : object_new(size);
}

struct model_qp *model_find_qp(uint32_t qpn)
{
	return table_find(&qps, &qpn, sizeof(qpn));
}

static void raise_cq_event(struct model_cq *cq)
{
	cq->armed = false;
	cq->events++;
	list_append(&model_channel(cq->verbs.channel)->events, &cq->event_node);
	eventfd_write(cq->verbs.channel->fd, 1);
	agents_wake(model_context(cq->verbs.context)->nic->host);
}

static void take_cq_event(struct model_cq *cq)
{
	eventfd_t one;

	eventfd_read(cq->verbs.channel->fd, &one);
	if (!--cq->events)
		list_remove(&cq->event_node);
}

void model_complete(struct ibv_cq *cq, const struct ibv_wc *wc, unsigned int slots)
{
	struct entry *entry = object_new(sizeof(*entry));

	REQUIRE(++model_cq(cq)->count <= (unsigned int)cq->cqe, "a CQ of %d overflowed", cq->cqe);
	entry->wc = *wc;
	entry->slots = slots;
	list_init(&entry->node);
	list_append(&model_cq(cq)->entries, &entry->node);
	if (model_cq(cq)->watcher)
		timer_kick(model_cq(cq)->watcher);
	if (model_cq(cq)->armed)
		raise_cq_event(model_cq(cq));
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	struct entry *entry;
	int polled = 0;

	while (polled < count && (entry = list_pop(&model_cq(cq)->entries, struct entry, node))) {
		wc[polled++] = entry->wc;
		model_find_qp(entry->wc.qp_num)->sends.used -= entry->slots;
		model_cq(cq)->count--;
		object_free(entry);
	}
	return polled;
}

static int notify_cq(struct ibv_cq *cq, int solicited_only UNUSED)
{
	model_cq(cq)->armed = cq->channel && model_channel(cq->channel)->owns_fd;
	return 0;
}

struct ibv_device **ibv_get_device_list(int *count UNUSED)
{
	struct ibv_device **list = object_new((NICS + 1) * sizeof(void *));

	for (int i = 0, found = 0; i < NICS; i++)
		if (world.acting->nics[i].has_device)
			list[found++] = &devices[i];
	return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
	object_free(list);
}

const char *ibv_get_device_name(struct ibv_device *device)
{
	return device->name;
}

int ibv_get_device_index(struct ibv_device *device)
{
	return (int)world.acting->nics[device - devices].device_index;
}

int device_read_name(const struct ibv_device *device, char name[DEVICE_NAME_SIZE])
{
	text_copy(name, DEVICE_NAME_SIZE, world.acting->nics[device - devices].device);
	return 0;
}

const char *ibv_event_type_str(enum ibv_event_type event UNUSED)
{
	return "an asynchronous event";
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
	return fault_status_name(status);
}

struct ibv_context *model_open(struct nic *nic)
{
	struct model_context *context = object_new(sizeof(*context));

	context->nic = nic;
	list_init(&context->orphans);
	context->device_index = nic->device_index;
	context->verbs.device = &devices[nic->index];
	context->verbs.ops.poll_cq = poll_cq;
	context->verbs.ops.req_notify_cq = notify_cq;
	context->verbs.ops.post_send = rc_post_send;
	context->verbs.ops.post_recv = rc_post_recv;
	context->verbs.ops.post_srq_recv = rc_post_srq_recv;
	return &context->verbs;
}

bool model_device_lives(struct ibv_context *context)
{
	const struct nic *nic = model_context(context)->nic;

	return nic->has_device && nic->device_index == model_context(context)->device_index;
}

bool model_is_cut_off(struct ibv_context *context)
{
	return rc_adapter.forced_removal && !model_device_lives(context);
}

/* What a verb returns that would otherwise succeed. The model frees the object either way. */
static int result_on(struct ibv_context *context)
{
	return model_is_cut_off(context) ? EIO : 0;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *context;

	if (allocation_fails())
		return NULL;
	context = model_open(&world.acting->nics[device - devices]);
	model_context(context)->is_applications = true;
	return context;
}

int ibv_close_device(struct ibv_context *context)
{
	if (model_context(context)->outlives_close) {
		model_context(context)->outlives_close = false;
		return 0;
	}
	REQUIRE(!model_context(context)->users, "a device was closed while in use");
	list_each(qp, &model_context(context)->orphans, struct model_qp, orphan_node)
		object_free(qp);
	object_free(context);
	return 0;
}

int ibv_query_device(struct ibv_context *context UNUSED, struct ibv_device_attr *attr)
{
	*attr = (struct ibv_device_attr){ .vendor_id = rc_faults.soft_roce ? SOFT_ROCE_VENDOR
									   : rc_adapter.vendor_id,
					  .phys_port_cnt = 1,
					  .max_cqe = 200,
					  .max_qp_rd_atom = 16,
					  .max_qp_init_rd_atom = 16,
					  .atomic_cap = IBV_ATOMIC_HCA };
	return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num UNUSED,
		   struct _compat_ibv_port_attr *port_attr)
{
	const struct nic *nic = model_context(context)->nic;
	struct ibv_port_attr *attr = (struct ibv_port_attr *)port_attr;

	attr->state = nic->up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
	attr->link_layer = nic->lid ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
	attr->lid = nic->lid;
	attr->lmc = nic->lmc;
	return result_on(context);
}

int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num UNUSED, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags UNUSED, size_t entry_size UNUSED)
{
	const struct nic *nic = model_context(context)->nic;
	struct address gid = nic_gid(nic);

	if (gid_index != nic->gid_index || !nic->has_address)
		return ENODATA;
	*entry = (struct ibv_gid_entry){ .gid_type = nic->lid ? IBV_GID_TYPE_IB
							      : IBV_GID_TYPE_ROCE_V2 };
	memcpy(entry->gid.raw, &gid, sizeof(entry->gid.raw));
	return 0;
}

static void raise_event(struct model_context *context, struct ibv_async_event event)
{
	if (context->event_count < MODEL_EVENTS)
		context->events[context->event_count++] = event;
	agents_wake(context->nic->host);
}

void model_raise(struct model_qp *qp, enum ibv_event_type type)
{
	raise_event(model_context(qp->verbs.context),
		    (struct ibv_async_event){ .element.qp = &qp->verbs, .event_type = type });
}

void model_raise_port_active(struct ibv_context *context)
{
	raise_event(model_context(context),
		    (struct ibv_async_event){ .event_type = IBV_EVENT_PORT_ACTIVE });
}

static void drop_event(struct model_context *context, unsigned int index)
{
	memmove(&context->events[index], &context->events[index + 1],
		(--context->event_count - index) * sizeof(*context->events));
}

int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	if (model_is_cut_off(context) && !model_context(context)->fatal_raised) {
		model_context(context)->fatal_raised = true;
		raise_event(model_context(context),
			    (struct ibv_async_event){ .event_type = IBV_EVENT_DEVICE_FATAL });
	}
	errno = model_is_cut_off(context) ? EIO : EAGAIN;
	if (!model_context(context)->event_count)
		return -1;
	*event = model_context(context)->events[0];
	drop_event(model_context(context), 0);
	return 0;
}

void ibv_ack_async_event(struct ibv_async_event *event UNUSED)
{
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct model_pd *pd = try_new(sizeof(*pd));

	if (!pd)
		return NULL;

	pd->verbs.context = context;
	list_init(&pd->mrs);
	model_context(context)->users++;
	return &pd->verbs;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	int result = result_on(pd->context);

	if (model_pd(pd)->users)
		return EBUSY;
	model_context(pd->context)->users--;
	object_free(pd);
	return result;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	bool on_demand = rc_adapter.on_demand &&
			 !(rc_without_paging >> model_context(pd->context)->nic->index & 1);
	struct rc_memlock *memlock = memlock_of(pd->context);
	struct model_mr *mr;
	uint32_t key;

	if (model_is_cut_off(pd->context) || ((access & IBV_ACCESS_ON_DEMAND) && !on_demand)) {
		errno = model_is_cut_off(pd->context) ? EIO : EOPNOTSUPP;
		return NULL;
	}
	if (memlock->limit && memlock->used + length > memlock->limit) {
		memlock->refusals++;
		errno = memlock->error ? memlock->error : ENOMEM;
		return NULL;
	}
	mr = try_new(sizeof(*mr));
	key = model_pd(pd)->freed_key ? model_pd(pd)->freed_key : 1 + random_below(UINT32_MAX);
	if (!mr)
		return NULL;

	model_pd(pd)->freed_key = 0;
	memlock->used += length;
	mr->verbs = (struct ibv_mr){ pd->context, pd, addr, length, 0, key, key };
	mr->access = access;
	mr->iova = iova;
	list_init(&mr->node);
	list_append(&model_pd(pd)->mrs, &mr->node);
	model_pd(pd)->users++;
	return &mr->verbs;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	struct ibv_mr *mr;
	void *mapping;

	if (rc_without_dmabuf >> model_context(pd->context)->nic->index & 1) {
		errno = EOPNOTSUPP;
		return NULL;
	}
	mapping = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
	if (mapping == MAP_FAILED)
		return NULL;
	mr = ibv_reg_mr_iova2(pd, mapping, length, iova, access);
	if (mr)
		((struct model_mr *)mr)->is_mapping = true;
	else
		munmap(mapping, length);
	return mr;
}

int ibv_rereg_mr(struct ibv_mr *mr UNUSED, int flags UNUSED, struct ibv_pd *pd UNUSED,
		 void *addr UNUSED, size_t length UNUSED, int access UNUSED)
{
	errno = EOPNOTSUPP;
	return IBV_REREG_MR_ERR_INPUT;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	int result = result_on(mr->context);

	if (rc_reuses_keys >> model_context(mr->context)->nic->index & 1)
		model_pd(mr->pd)->freed_key = mr->lkey;
	memlock_of(mr->context)->used -= mr->length;
	if (((struct model_mr *)mr)->is_mapping)
		munmap(mr->addr, mr->length);
	model_pd(mr->pd)->users--;
	list_remove(&((struct model_mr *)mr)->node);
	object_free(mr);
	return result;
}

void *model_memory(struct ibv_pd *pd, uint32_t key, uint64_t address, size_t length,
		   unsigned int access)
{
	list_each(mr, &model_pd(pd)->mrs, struct model_mr, node)
		if (mr->verbs.lkey == key && (mr->access & access) == access &&
		    length <= mr->verbs.length && address - mr->iova <= mr->verbs.length - length)
			return (char *)mr->verbs.addr + (address - mr->iova);
	return NULL;
}

struct ibv_comp_channel *ibv_create_comp_channel(struct ibv_context *context)
{
	static int never_readable = -1;
	struct ibv_comp_channel *channel = try_new(sizeof(struct model_channel));

	if (!channel)
		return NULL;

	if (never_readable < 0)
		never_readable = eventfd(0, EFD_CLOEXEC);
	channel->fd = rc_cq_events ? eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK | EFD_SEMAPHORE)
				   : never_readable;
	REQUIRE(channel->fd >= 0, "out of file descriptors");
	model_channel(channel)->owns_fd = rc_cq_events;
	list_init(&model_channel(channel)->events);
	channel->context = context;
	model_context(context)->users++;
	return channel;
}

int ibv_destroy_comp_channel(struct ibv_comp_channel *channel)
{
	if (channel->refcnt)
		return EBUSY;
	REQUIRE(!model_channel(channel)->cqs, "a channel was destroyed before its CQs");
	if (model_channel(channel)->owns_fd)
		close(channel->fd);
	model_context(channel->context)->users--;
	object_free(channel);
	return 0;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	struct model_cq *first =
		list_first(&model_channel(channel)->events, struct model_cq, event_node);

	if (!first) {
		errno = EAGAIN;
		return -1;
	}
	take_cq_event(first);
	*cq = &first->verbs;
	*cq_context = first->verbs.cq_context;
	return 0;
}

void ibv_ack_cq_events(struct ibv_cq *cq UNUSED, unsigned int nevents UNUSED)
{
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe, void *cq_context,
			     struct ibv_comp_channel *channel, int comp_vector UNUSED)
{
	struct model_cq *cq = try_new(sizeof(*cq));

	if (!cq)
		return NULL;

	cq->verbs.context = context;
	cq->verbs.channel = channel;
	cq->verbs.cq_context = cq_context;
	cq->verbs.cqe = cqe;
	list_init(&cq->entries);
	list_init(&cq->event_node);
	model_context(context)->users++;
	if (channel) {
		channel->refcnt++;
		model_channel(channel)->cqs++;
	}
	return &cq->verbs;
}

int ibv_resize_cq(struct ibv_cq *cq, int cqe)
{
	if ((unsigned int)cqe < model_cq(cq)->count)
		return EINVAL;
	cq->cqe = cqe;
	return 0;
}

int ibv_destroy_cq(struct ibv_cq *cq)
{
	int result = result_on(cq->context);

	REQUIRE(!model_cq(cq)->users, "a CQ was destroyed before its QPs");
	while (model_cq(cq)->events)
		take_cq_event(model_cq(cq));
	if (cq->channel) {
		cq->channel->refcnt -= !result;
		model_channel(cq->channel)->cqs--;
	}
	model_context(cq->context)->users--;
	object_free(cq);
	return result;
}

static void queue_open(struct queue *queue, unsigned int depth)
{
	list_init(&queue->works);
	queue->depth = depth;
}

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
	struct model_srq *srq = try_new(sizeof(*srq));

	if (!srq)
		return NULL;

	srq->verbs.context = pd->context;
	srq->verbs.pd = pd;
	queue_open(&srq->queue, srq_init_attr->attr.max_wr);
	model_pd(pd)->users++;
	return &srq->verbs;
}

/* The model takes a limit, and never reports it. */
int ibv_modify_srq(struct ibv_srq *srq UNUSED, struct ibv_srq_attr *srq_attr UNUSED,
		   int srq_attr_mask)
{
	return srq_attr_mask == IBV_SRQ_LIMIT ? 0 : EINVAL;
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
	struct model_srq *model = (struct model_srq *)srq;

	if (model->users) {
		REQUIRE(model_context(srq->context)->outlives_close,
			"an SRQ was destroyed before its QPs");
		model->is_left_to_kernel = true;
		return EBUSY;
	}
	rc_free_works(&model->queue.works);
	model_pd(srq->pd)->users--;
	object_free(srq);
	return 0;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	const struct model_context *context = (struct model_context *)pd->context;
	struct model_qp *qp;

	/* Only the library gives its QPs a context. */
	if (context->nic->refuses_libraries && qp_init_attr->qp_context) {
		errno = EACCES;
		return NULL;
	}
	if (model_is_cut_off(pd->context)) {
		errno = EIO;
		return NULL;
	}
	qp = try_new(sizeof(*qp));
	if (!qp)
		return NULL;

	qp->verbs = (struct ibv_qp){ .context = pd->context,
				     .qp_context = qp_init_attr->qp_context,
				     .pd = pd,
				     .send_cq = qp_init_attr->send_cq,
				     .recv_cq = qp_init_attr->recv_cq,
				     .srq = qp_init_attr->srq,
				     .qp_type = qp_init_attr->qp_type };
	qp->signals_all = qp_init_attr->sq_sig_all;
	/* The lowest free number, as some drivers do: a number is soon used again. */
	qp->verbs.qp_num = 16;
	while (model_find_qp(qp->verbs.qp_num))
		qp->verbs.qp_num++;
	if (table_add(&qps, &qp->entry, qp, &qp->verbs.qp_num, sizeof(uint32_t))) {
		object_free(qp);
		return NULL;
	}
	qp->nic = model_context(pd->context)->nic;
	queue_open(&qp->sends, qp_init_attr->cap.max_send_wr);
	queue_open(&qp->receives, qp_init_attr->cap.max_recv_wr);
	list_init(&qp->finished);
	list_init(&qp->orphan_node);
	timer_init(&qp->timer, &world.timers, rc_run, qp);
	model_pd(pd)->users++;
	if (qp->verbs.srq)
		((struct model_srq *)qp->verbs.srq)->users++;
	model_cq(qp->verbs.send_cq)->users++;
	model_cq(qp->verbs.recv_cq)->users++;
	return &qp->verbs;
}

static void purge(struct model_cq *cq, uint32_t qpn)
{
	list_each(entry, &cq->entries, struct entry, node) {
		if (entry->wc.qp_num != qpn)
			continue;
		list_remove(&entry->node);
		cq->count--;
		object_free(entry);
	}
}

static void empty_queues(struct model_qp *qp)
{
	purge(model_cq(qp->verbs.send_cq), qp->verbs.qp_num);
	purge(model_cq(qp->verbs.recv_cq), qp->verbs.qp_num);
	rc_free_works(&qp->sends.works);
	rc_free_works(&qp->receives.works);
	rc_free_works(&qp->finished);
	if (qp->current_receive && qp->verbs.srq)
		((struct model_srq *)qp->verbs.srq)->queue.used--;
	object_free(qp->current_receive);
	timer_stop(&qp->timer);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
	struct model_context *context = model_context(qp->context);
	struct model_srq *srq = (struct model_srq *)qp->srq;
	struct model_qp *model = model_qp(qp);
	int result = result_on(qp->context);

	for (unsigned int i = context->event_count; i--;)
		if (!result && context->events[i].element.qp == qp)
			drop_event(context, i);
	empty_queues(model);
	if (srq && !--srq->users && srq->is_left_to_kernel)
		ibv_destroy_srq(qp->srq);
	model_cq(qp->send_cq)->users--;
	model_cq(qp->recv_cq)->users--;
	table_remove(&qps, &model->entry);
	model_pd(qp->pd)->users--;
	if (result)
		list_append(&context->orphans, &model->orphan_node);
	else
		object_free(qp);
	return result;
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp UNUSED)
{
	return NULL;
}

static void reset(struct model_qp *qp)
{
	empty_queues(qp);
	qp->state = qp->verbs.state = IBV_QPS_RESET;
	qp->attr = (struct ibv_qp_attr){ 0 };
	qp->current_receive = NULL;
	qp->sends.used = qp->receives.used = qp->unsignalled = qp->retries = 0;
	qp->mtu = qp->psn_error = 0;
	qp->sends.stuck = qp->receives.stuck = false;
	qp->has_late = qp->flush_receives = qp->moved_to_error = qp->reached_last_wqe = false;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct model_qp *model = model_qp(qp);

	if (model_is_cut_off(qp->context))
		return EIO;
	if (attr->qp_state == IBV_QPS_ERR) {
		model->moved_to_error = true;
		rc_enter_error(model);
		return 0;
	}
	if (attr->qp_state == IBV_QPS_RESET) {
		reset(model);
		return 0;
	}
	if (model->state == IBV_QPS_ERR &&
	    model->owner) /* a program cannot know that it has failed */
		return EINVAL;
	if (attr_mask & IBV_QP_ACCESS_FLAGS)
		model->access = attr->qp_access_flags;
	if (attr->qp_state == model->state &&
	    (model->state == IBV_QPS_INIT || model->state == IBV_QPS_RTS))
		return 0;
	REQUIRE(attr->qp_state == model->state + 1, "a QP went from state %d to %d", model->state,
		attr->qp_state);
	if (attr->qp_state == IBV_QPS_SQD) {
		REQUIRE(list_empty(&model->sends.works), "the model drains only an idle QP");
		model_raise(model, IBV_EVENT_SQ_DRAINED);
	} else if (attr->qp_state == IBV_QPS_RTR && qp->qp_type != IBV_QPT_UD) {
		if (attr->ah_attr.grh.sgid_index != model->nic->gid_index ||
		    !model->nic->has_address)
			return ENODATA;
		model->attr = *attr;
		model->first_rq_psn = attr->rq_psn;
		model->mtu = 128U << attr->path_mtu;
	} else if (attr->qp_state == IBV_QPS_RTS) {
		REQUIRE(attr->retry_cnt < 7, "a retry count of 7 never ends on rxe");
		model->attr.sq_psn = model->first_sq_psn = attr->sq_psn;
		model->attr.timeout = attr->timeout;
		model->attr.retry_cnt = attr->retry_cnt;
		model->attr.rnr_retry = attr->rnr_retry;
	}
	model->state = qp->state = attr->qp_state;
	return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask UNUSED,
		 struct ibv_qp_init_attr *init_attr UNUSED)
{
	struct model_qp *model = model_qp(qp);

	if (model_is_cut_off(qp->context))
		return EIO;
	*attr = model->attr;
	attr->qp_state = model->state;
	attr->rq_psn = (attr->rq_psn + model->psn_error) & PSN_MASK;
	if (rc_faults.psn_mode == PSN_INITIAL || rc_adapter.initial_rq_psn)
		attr->rq_psn = model->first_rq_psn;
	else if (rc_faults.psn_mode == PSN_LAGGING && attr->rq_psn != model->first_rq_psn)
		attr->rq_psn = (attr->rq_psn - 1) & PSN_MASK;
	return 0;
}

int ibv_query_ece(struct ibv_qp *qp UNUSED, struct ibv_ece *ece UNUSED)
{
	return EOPNOTSUPP;
}

int ibv_set_ece(struct ibv_qp *qp UNUSED, struct ibv_ece *ece UNUSED)
{
	return EOPNOTSUPP;
}
