/* The adoption layer's ibv_wr_*() and ibv_start_poll(), against a context that records. */
#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "lib/adopt/extended.h"
#include "lib/adopt/objects.h"
#include "tests/unit/support.h"

#define DEPTH 6
#define SGES 3
#define INLINE 70
#define THREAD_BATCHES 2000

/* A request without its pointers, and with zeroes in what its opcode does not use. */
struct flat {
	uint64_t wr_id, remote_addr, compare_add, swap;
	uint32_t opcode, flags, imm_data, rkey, num_sge, inline_length;
	struct ibv_sge sges[SGES];
	uint8_t bytes[INLINE + 2];
};

static struct ibv_context context;
static struct ibv_qp_ex qp;
static struct ibv_cq_ex cq;
static struct extended_qp *extended_qp;
/* If this is attached on top of extended_qp, the latter plays its provider. */
static struct extended_qp *upper_qp;
static struct extended_cq *extended_cq;

static struct flat posted[DEPTH];
static struct ibv_send_wr last_posted;
static int posted_count, posts, post_result;
static struct ibv_wc completions[DEPTH];
static int completion_count, polled;

static void flatten(const struct ibv_send_wr *wr, struct flat *flat)
{
	*flat = (struct flat){ .wr_id = wr->wr_id,
			       .opcode = wr->opcode,
			       .flags = wr->send_flags,
			       .imm_data = wr->imm_data };
	if (wr->opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		flat->remote_addr = wr->wr.atomic.remote_addr;
		flat->rkey = wr->wr.atomic.rkey;
		flat->compare_add = wr->wr.atomic.compare_add;
		flat->swap = wr->wr.atomic.swap;
	} else if (wr->opcode < IBV_WR_SEND || wr->opcode == IBV_WR_RDMA_READ) {
		flat->remote_addr = wr->wr.rdma.remote_addr;
		flat->rkey = wr->wr.rdma.rkey;
	}
	for (const struct ibv_sge *sge = wr->sg_list; sge < wr->sg_list + wr->num_sge; sge++) {
		if (wr->send_flags & IBV_SEND_INLINE) {
			memcpy(flat->bytes + flat->inline_length, (void *)(uintptr_t)sge->addr,
			       sge->length);
			flat->inline_length += sge->length;
		} else {
			flat->sges[flat->num_sge++] = *sge;
		}
	}
}

static int post_send(struct ibv_qp *plain, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	assert_ptr_equal(plain, &qp.qp_base);
	if (extended_qp_is_batch(upper_qp, bad)) {
		int result;

		object_add(&qp.wr_id, extended_qp);
		result = extended_qp_post_to_provider(upper_qp, wr);
		object_add(&qp.wr_id, upper_qp);
		return result;
	}
	*bad = wr;
	posts++;
	for (posted_count = 0; wr; wr = wr->next) {
		assert_in_range(posted_count, 0, DEPTH - 1);
		flatten(wr, &posted[posted_count++]);
		last_posted = *wr;
	}
	return post_result;
}

static int poll_cq(struct ibv_cq *plain, int most, struct ibv_wc *wc)
{
	int count = MIN(most, completion_count - polled);

	assert_ptr_equal(plain, &cq);
	for (int i = 0; i < count; i++)
		wc[i] = completions[polled++];
	return count;
}

/* The provider's pointers are set, and lead nowhere. */
static int attach(void **state UNUSED)
{
	struct ibv_qp_cap cap = { .max_send_wr = DEPTH,
				  .max_send_sge = SGES,
				  .max_inline_data = INLINE };

	context.ops.post_send = post_send;
	context.ops.poll_cq = poll_cq;
	memset(&qp, 1, sizeof(qp));
	memset(&cq, 1, sizeof(cq));
	qp.qp_base.context = cq.context = &context;
	posts = post_result = completion_count = polled = 0;
	extended_qp = extended_qp_attach(&qp, &cap);
	extended_cq = extended_cq_attach(&cq);
	return !extended_qp || !extended_cq;
}

static int detach(void **state UNUSED)
{
	extended_qp_free(extended_qp);
	extended_cq_free(extended_cq);
	return 0;
}

static void build_operation(struct flat *want)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	  IBV_WR_SEND_WITH_IMM,	     IBV_WR_SEND_WITH_INV,
		IBV_WR_LOCAL_INV, IBV_WR_RDMA_WRITE,	     IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WR_ATOMIC_FETCH_AND_ADD,
	};
	struct flat any;

	random_bytes(&any, sizeof(any));
	*want = (struct flat){ .wr_id = any.wr_id,
			       .opcode = opcodes[random_below(ARRAY_SIZE(opcodes))],
			       .flags = random_below(IBV_SEND_INLINE) };
	qp.wr_id = want->wr_id;
	qp.wr_flags = want->flags | (random_below(2) ? IBV_SEND_INLINE : 0);
#define USE(field) (want->field = any.field)
	switch (want->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(&qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(&qp, USE(imm_data));
		break;
	case IBV_WR_SEND_WITH_INV:
		ibv_wr_send_inv(&qp, USE(imm_data));
		break;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(&qp, USE(imm_data));
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(&qp, USE(rkey), USE(remote_addr));
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(&qp, USE(rkey), USE(remote_addr), USE(imm_data));
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(&qp, USE(rkey), USE(remote_addr));
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(&qp, USE(rkey), USE(remote_addr), USE(compare_add),
				      USE(swap));
		break;
	default:
		ibv_wr_atomic_fetch_add(&qp, USE(rkey), USE(remote_addr), USE(compare_add));
	}
}

/* What it passes is overwritten afterwards, so the calls must have copied it. */
static void build_data(struct flat *want)
{
	static struct flat passed;
	unsigned int kind = random_below(5), split;

	if (kind < 2) {
		want->num_sge = kind ? random_below(SGES + 1) : 1;
		random_bytes(want->sges, want->num_sge * sizeof(*want->sges));
	} else if (kind < 4) {
		want->flags |= IBV_SEND_INLINE;
		want->inline_length = random_below(INLINE + 1);
		random_bytes(want->bytes, want->inline_length);
	}
	passed = *want;
	split = random_below(want->inline_length + 1);
	if (kind == 0)
		ibv_wr_set_sge(&qp, passed.sges->lkey, passed.sges->addr, passed.sges->length);
	else if (kind == 1)
		ibv_wr_set_sge_list(&qp, passed.num_sge, passed.sges);
	else if (kind == 2)
		ibv_wr_set_inline_data(&qp, passed.bytes, passed.inline_length);
	else if (kind == 3)
		ibv_wr_set_inline_data_list(
			&qp, 2,
			(struct ibv_data_buf[]){
				{ passed.bytes, split },
				{ passed.bytes + split, passed.inline_length - split } });
	memset(&passed, 0, sizeof(passed));
}

static void test_batches_are_posted_as_built_unless_aborted(void **state UNUSED)
{
	random_seed(1);
	for (int round = 0; round < 5000; round++) {
		int count = (int)random_below(DEPTH + 1);
		struct flat want[DEPTH];

		posts = posted_count = 0;
		ibv_wr_start(&qp);
		for (int i = 0; i < count; i++) {
			build_operation(&want[i]);
			if (want[i].opcode != IBV_WR_LOCAL_INV)
				build_data(&want[i]);
		}
		if (!random_below(5)) {
			ibv_wr_abort(&qp);
			count = 0;
		} else {
			assert_int_equal(ibv_wr_complete(&qp), 0);
		}
		assert_int_equal(posts, count > 0);
		assert_int_equal(posted_count, count);
		assert_memory_equal(posted, want, count * sizeof(*want));
	}
}

static void test_batches_reach_the_providers_own_functions_unchanged(void **state)
{
	upper_qp = extended_qp_attach(&qp, &(struct ibv_qp_cap){ DEPTH, 0, SGES, 0, INLINE });
	test_batches_are_posted_as_built_unless_aborted(state);
	extended_qp_free(upper_qp);
	upper_qp = NULL;
}

static void test_datagram_address_and_window_are_passed_on(void **state UNUSED)
{
	struct ibv_mw_bind_info info = { .addr = 5, .length = 6 };
	struct ibv_ah ah;
	struct ibv_mw mw;

	ibv_wr_start(&qp);
	ibv_wr_send(&qp);
	ibv_wr_set_ud_addr(&qp, &ah, 2, 3);
	assert_int_equal(ibv_wr_complete(&qp), 0);
	assert_true(last_posted.wr.ud.ah == &ah && last_posted.wr.ud.remote_qpn == 2 &&
		    last_posted.wr.ud.remote_qkey == 3);

	ibv_wr_start(&qp);
	ibv_wr_bind_mw(&qp, &mw, 4, &info);
	assert_int_equal(ibv_wr_complete(&qp), 0);
	assert_true(last_posted.opcode == IBV_WR_BIND_MW && last_posted.bind_mw.mw == &mw &&
		    last_posted.bind_mw.rkey == 4 && last_posted.bind_mw.bind_info.length == 6);
}

static void start_sends(int count)
{
	ibv_wr_start(&qp);
	for (int i = 0; i < count; i++)
		ibv_wr_send(&qp);
}

static void test_batch_over_a_limit_posts_nothing(void **state UNUSED)
{
	struct ibv_sge sges[SGES + 1] = { 0 };
	char bytes[INLINE + 1] = "";

	start_sends(DEPTH + 1);
	assert_int_equal(ibv_wr_complete(&qp), ENOMEM);
	start_sends(2);
	ibv_wr_set_sge_list(&qp, SGES + 1, sges);
	assert_int_equal(ibv_wr_complete(&qp), ENOMEM);
	start_sends(DEPTH);
	ibv_wr_set_inline_data(&qp, bytes, INLINE + 1);
	assert_int_equal(ibv_wr_complete(&qp), ENOMEM);
	start_sends(1);
	ibv_wr_set_inline_data_list(&qp, 2,
				    (struct ibv_data_buf[]){ { bytes, 2 }, { bytes, SIZE_MAX } });
	assert_int_equal(ibv_wr_complete(&qp), ENOMEM);
	assert_int_equal(posts, 0);

	post_result = EINVAL;
	start_sends(1);
	assert_int_equal(ibv_wr_complete(&qp), EINVAL);
}

static void *post_batches(void *unused)
{
	for (int i = 0; i < THREAD_BATCHES; i++) {
		start_sends(DEPTH);
		if (ibv_wr_complete(&qp))
			break;
	}
	return unused;
}

static void test_threads_do_not_mix_their_batches(void **state UNUSED)
{
	pthread_t thread;

	start_sends(1);
	assert_int_equal(pthread_create(&thread, NULL, post_batches, NULL), 0);
	assert_int_equal(ibv_wr_complete(&qp), 0);
	post_batches(NULL);
	pthread_join(thread, NULL);
	assert_int_equal(posts, 1 + 2 * THREAD_BATCHES);
}

static void assert_current_is(const struct ibv_wc *wc)
{
	assert_int_equal(cq.wr_id, wc->wr_id);
	assert_int_equal(cq.status, wc->status);
#define ASSERT_READS(field) assert_int_equal(ibv_wc_read_##field(&cq), wc->field)
	ASSERT_READS(opcode);
	ASSERT_READS(vendor_err);
	ASSERT_READS(byte_len);
	ASSERT_READS(imm_data);
	ASSERT_READS(invalidated_rkey);
	ASSERT_READS(qp_num);
	ASSERT_READS(src_qp);
	ASSERT_READS(wc_flags);
	ASSERT_READS(slid);
	ASSERT_READS(sl);
	ASSERT_READS(dlid_path_bits);
}

static void test_poll_takes_only_what_the_program_reads(void **state UNUSED)
{
	struct ibv_poll_cq_attr attr = { 0 };

	random_seed(2);
	for (int round = 0; round < 1000; round++) {
		int wanted = 1 + (int)random_below(DEPTH);

		random_bytes(completions, sizeof(completions));
		completion_count = (int)random_below(DEPTH + 1);
		polled = 0;
		for (int i = 0; i < wanted; i++) {
			int error = i ? ibv_next_poll(&cq) : ibv_start_poll(&cq, &attr);

			assert_int_equal(error, i < completion_count ? 0 : ENOENT);
			if (error)
				break;
			assert_current_is(&completions[i]);
		}
		if (completion_count)
			ibv_end_poll(&cq);
		assert_int_equal(polled, MIN(wanted, completion_count));
	}
	polled = completion_count + 1; /* which makes poll_cq() fail */
	assert_int_equal(ibv_start_poll(&cq, &attr), EIO);
}

/* The old objects are freed after new ones have been given their addresses. */
static void test_reused_address_keeps_its_new_state(void **state)
{
	struct extended_qp *old_qp = extended_qp;
	struct extended_cq *old_cq = extended_cq;

	assert_int_equal(attach(state), 0);
	extended_qp_free(old_qp);
	extended_cq_free(old_cq);
	objects_after_fork();
	start_sends(1);
	assert_int_equal(ibv_wr_complete(&qp), 0);
	assert_int_equal(ibv_start_poll(&cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
	assert_true(!object_find(&qp) && !object_find(&cq));
}

static void test_unset_pointers_stay_unset(void **state UNUSED)
{
	struct ibv_qp_ex bare_qp = { .wr_send = qp.wr_start };
	struct ibv_cq_ex bare_cq = { .read_qp_num = cq.read_byte_len };

	extended_qp_free(extended_qp_attach(&bare_qp, &(struct ibv_qp_cap){ 0 }));
	extended_cq_free(extended_cq_attach(&bare_cq));
	assert_true(bare_qp.wr_send == qp.wr_send && !bare_qp.wr_rdma_read);
	assert_true(bare_cq.read_qp_num == cq.read_qp_num && !bare_cq.read_byte_len);
}

static void test_features_without_a_plain_call_are_unsupported(void **state UNUSED)
{
	struct ibv_cq_init_attr_ex cq_attr = { .wc_flags = IBV_WC_STANDARD_FLAGS };
	struct ibv_qp_init_attr_ex attr = { .qp_type = IBV_QPT_RC,
					    .comp_mask = IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
					    .send_ops_flags = IBV_QP_EX_WITH_SEND };

	assert_true(extended_qp_is_supported(&attr) && extended_cq_is_supported(&cq_attr));
	attr.qp_type = IBV_QPT_XRC_SEND;
	assert_false(extended_qp_is_supported(&attr));
	attr.qp_type = IBV_QPT_UD;
	attr.send_ops_flags |= IBV_QP_EX_WITH_TSO;
	assert_false(extended_qp_is_supported(&attr));
	cq_attr.wc_flags |= IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
	assert_false(extended_cq_is_supported(&cq_attr));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, attach, detach)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_batches_are_posted_as_built_unless_aborted),
		TEST(test_batches_reach_the_providers_own_functions_unchanged),
		TEST(test_datagram_address_and_window_are_passed_on),
		TEST(test_batch_over_a_limit_posts_nothing),
		TEST(test_threads_do_not_mix_their_batches),
		TEST(test_poll_takes_only_what_the_program_reads),
		TEST(test_reused_address_keeps_its_new_state),
		TEST(test_unset_pointers_stay_unset),
		TEST(test_features_without_a_plain_call_are_unsupported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
