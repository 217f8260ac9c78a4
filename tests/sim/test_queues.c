/* Completion vectors, waking a group, and send operations that the device does not offer. */
#include <poll.h>
#include <stdio.h>

#include "tests/sim/endpoints.h"

#define VECTORS 4

static unsigned int cqs_on[VECTORS];

__typeof__(ibv_create_cq) __real_ibv_create_cq, __wrap_ibv_create_cq;

/* Counts the CQs of the dialling application. */
struct ibv_cq *__wrap_ibv_create_cq(struct ibv_context *context, int size, void *cq_context,
				    struct ibv_comp_channel *channel, int vector)
{
	const struct model_context *model = model_context(context);

	CHECK(vector >= 0 && vector < VECTORS);
	cqs_on[vector] += model->is_applications && model->nic->host == ours->process.host;
	return __real_ibv_create_cq(context, size, cq_context, channel, vector);
}

static void dial_and_expect_cqs_on(int vector)
{
	list_each(device, &ours->process.client->devices, struct device, node)
		device->context->num_comp_vectors = VECTORS;
	memset(cqs_on, 0, sizeof(cqs_on));
	MUST(dial());
	CHECK(ours->conn->state == RDMAC_READY);
	for (int i = 0; i < VECTORS; i++)
		CHECK((cqs_on[i] > 0) == (i == vector));
}

static struct rdmac_group *join_new_group(void)
{
	struct rdmac_group *group;

	world.acting = ours->process.host;
	MUST(rdmac_group_new(ours->process.client, ours->options, &group));
	MUST(rdmac_options_set_group(ours->options, group));
	return group;
}

static void raw_cqs_take_the_vector_modulo_the_count(void)
{
	set_both(RDMAC_OPT_MANAGED, 0);
	set_both(RDMAC_OPT_COMP_VECTOR, VECTORS + 3);
	dial_and_expect_cqs_on(3);
}

static void managed_cq_takes_the_vector(void)
{
	set_both(RDMAC_OPT_COMP_VECTOR, 2);
	dial_and_expect_cqs_on(2);
}

static void member_takes_the_vector_of_its_group(void)
{
	set_both(RDMAC_OPT_COMP_VECTOR, 1);
	join_new_group();
	set_both(RDMAC_OPT_COMP_VECTOR, 2);
	dial_and_expect_cqs_on(1);
}

static bool is_readable(struct rdmac_group *group)
{
	return poll(&(struct pollfd){ rdmac_group_fd(group), POLLIN, 0 }, 1, 0) == 1;
}

static void wake_is_kept_for_one_wait(void)
{
	struct rdmac_group *group = join_new_group();
	struct ibv_wc wc;

	CHECK(rdmac_group_wake(NULL) == -EINVAL);
	/* The first wake comes before the fd exists. */
	for (int timeout = 0; timeout < 2; timeout++) {
		MUST(rdmac_group_wake(group));
		MUST(rdmac_group_wake(group));
		CHECK(!rdmac_group_poll(group, 1, &wc, NULL) && is_readable(group));
		CHECK(!rdmac_group_wait(group, timeout) && !is_readable(group));
		CHECK(rdmac_group_wait(group, 0) == -EAGAIN);
	}
}

static void device_without_send_ops_gives_an_ordinary_qp(void)
{
	struct rdmac_lease *lease;

	set_both(RDMAC_OPT_MANAGED, 0);
	set_both(RDMAC_OPT_SEND_OPS, IBV_QP_EX_WITH_SEND);
	MUST(dial());
	MUST(rdmac_acquire(ours->conn, 0, &lease));
	rdmac_release(lease);
}

static void run(uint64_t seed)
{
	static void (*const cases[])(void) = {
		raw_cqs_take_the_vector_modulo_the_count,     managed_cq_takes_the_vector,
		member_takes_the_vector_of_its_group,	      wake_is_kept_for_one_wait,
		device_without_send_ops_gives_an_ordinary_qp, NULL,
	};

	run_cases(seed, cases);
}

int main(int argc, char **argv)
{
	run_seeds(argc, argv, run);
	puts("ok - CQs take their vector, a wake is kept, and send operations are optional");
	return 0;
}
