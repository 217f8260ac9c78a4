/*
 * ibv_wr_*() and ibv_start_poll() call a provider through pointers in the QP or the CQ, so the
 * layer would not see them. These replace those pointers with functions that use ibv_post_send()
 * and ibv_poll_cq(). They keep working in a forked child.
 */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct extended_qp;
struct extended_cq;

/* Whether everything that such a QP or CQ can do has an equivalent in the plain calls. */
bool extended_qp_is_supported(const struct ibv_qp_init_attr_ex *attr);
bool extended_cq_is_supported(const struct ibv_cq_init_attr_ex *attr);

/* Without memory they return NULL, and change nothing. `cap` is what the provider granted. */
struct extended_qp *extended_qp_attach(struct ibv_qp_ex *qp, const struct ibv_qp_cap *cap);
struct extended_cq *extended_cq_attach(struct ibv_cq_ex *cq);

/* Whether ibv_wr_complete() has made the post with that `bad_wr`. `extended` may be NULL. */
bool extended_qp_is_batch(const struct extended_qp *extended, struct ibv_send_wr *const *bad_wr);
/* Posts such a chain with the provider's own functions, which take all of it or none. */
int extended_qp_post_to_provider(const struct extended_qp *extended, const struct ibv_send_wr *wr);

/* The QP or CQ has been destroyed, and is not touched. They accept NULL. */
void extended_qp_free(struct extended_qp *extended);
void extended_cq_free(struct extended_cq *extended);

/* For the two source files. A pointer that the provider left NULL stays so. */
#define REPLACE_IF_SET(object, function)                                                           \
	((object)->function = (object)->function ? (function) : NULL)
