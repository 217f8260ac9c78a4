/* Runs the checker on a managed connection, through the library's public API. */
#include "tests/checker/checker.h"

static int reg(void *domain, void *start, size_t length, int access, struct checker_region *region)
{
	struct rdmac_mr *mr;
	int error = rdmac_reg_mr(domain, start, length, access, &mr);

	if (!error)
		*region = (struct checker_region){ mr, (uintptr_t)start, rdmac_mr_key(mr),
						   rdmac_mr_key(mr) };
	return error;
}

static void dereg(void *handle)
{
	rdmac_dereg_mr(handle);
}

static int post_send(void *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	return rdmac_post_send(conn, wr, bad);
}

static int post_recv(void *conn, struct ibv_recv_wr *wr)
{
	return rdmac_post_recv(conn, wr, NULL);
}

static void peer_greeting(void *conn, struct checker_greeting *greeting)
{
	rdmac_conn_private_data(conn, greeting, sizeof(*greeting));
}

static bool may_refuse(void *conn, bool receive)
{
	return receive ? rdmac_conn_state(conn) == RDMAC_CLOSED
		       : rdmac_conn_state(conn) >= RDMAC_CLOSING;
}

static const struct checker_ops ops = {
	.reg = reg,
	.dereg = dereg,
	.post_send = post_send,
	.post_recv = post_recv,
	.peer_greeting = peer_greeting,
	.may_refuse = may_refuse,
	.last_error = rdmac_last_error,
	.status_text = rdmac_wc_status_text,
};

static int set_options(const struct checker *checker, struct rdmac_options *options)
{
	static const int values[][2] = {
		{ RDMAC_OPT_MANAGED, 1 },
		{ RDMAC_OPT_SEND_DEPTH, CHECKER_DEPTH },
		{ RDMAC_OPT_RECV_DEPTH, CHECKER_DEPTH },
		{ RDMAC_OPT_SEND_SGE, CHECKER_SEND_SGE },
		{ RDMAC_OPT_RECV_SGE, CHECKER_RECV_SGE },
		{ RDMAC_OPT_INLINE_SIZE, CHECKER_INLINE },
	};
	struct checker_greeting greeting = checker_greeting(checker);
	int error = rdmac_options_set_private_data(options, &greeting, sizeof(greeting));

	for (size_t i = 0; !error && i < sizeof(values) / sizeof(*values); i++)
		error = rdmac_options_set(options, values[i][0], values[i][1]);
	return error;
}

struct checker *checker_new(struct rdmac_domain *domain, const struct checker_plan *plan,
			    struct rdmac_options *options)
{
	struct checker *checker = checker_new_on(&ops, domain, plan);

	if (checker && !set_options(checker, options))
		return checker;
	checker_free(checker);
	return NULL;
}
