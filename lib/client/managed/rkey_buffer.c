/*
 * The buffers that rkey lookups READ into. Each generation needs a small one, so they are carved
 * out of shared pages, and a connection does not pin a page of its own.
 */
#include <stdlib.h>

#include "lib/client/managed/keys.h"
#include "lib/client/managed/peer_keys.h"

#define BUFFERS_PER_PAGE 32

struct rkey_buffer_page {
	struct list node; /* in its table's rkey_buffers, unless it is full */
	struct key_table *table;
	struct ibv_mr *mr;
	uint32_t taken; /* a bit for each buffer */
};

static int page_add(struct domain_pd *pd)
{
	struct rkey_buffer_page *page = calloc(1, sizeof(*page));
	int error;

	if (!page)
		return -ENOMEM;
	error = pages_register(pd->verbs.pd, sizeof(uint64_t) * KEYS_PER_LOOKUP * BUFFERS_PER_PAGE,
			       IBV_ACCESS_LOCAL_WRITE, &page->mr);
	if (error) {
		free(page);
		return error;
	}
	page->table = pd->keys;
	list_init(&page->node);
	list_append(&pd->keys->rkey_buffers, &page->node);
	return 0;
}

int rkey_buffer_take(struct domain_pd *pd, struct rkey_buffer *rkey_buffer)
{
	int error = list_empty(&pd->keys->rkey_buffers) ? page_add(pd) : 0;
	struct rkey_buffer_page *page;
	size_t index;

	if (error)
		return error;
	page = list_first(&pd->keys->rkey_buffers, struct rkey_buffer_page, node);
	index = __builtin_ctz(~page->taken);
	page->taken |= 1U << index;
	if (page->taken == UINT32_MAX)
		list_remove(&page->node);
	*rkey_buffer =
		(struct rkey_buffer){ page, (uint64_t *)page->mr->addr + index * KEYS_PER_LOOKUP,
				      page->mr->lkey };
	return 0;
}

static void page_free(struct rkey_buffer_page *page)
{
	pages_free(page->mr);
	list_remove(&page->node);
	free(page);
}

/* The last page with room stays, so that one connection after another registers it only once. */
void rkey_buffer_give_back(struct rkey_buffer *rkey_buffer)
{
	struct rkey_buffer_page *page = rkey_buffer->page;

	if (!page)
		return;
	rkey_buffer->page = NULL;
	if (page->taken == UINT32_MAX)
		list_append(&page->table->rkey_buffers, &page->node);
	page->taken &= ~(1U << (rkey_buffer->words - (uint64_t *)page->mr->addr) / KEYS_PER_LOOKUP);
	if (!page->taken && page->node.next != page->node.prev)
		page_free(page);
}

void rkey_buffers_free(struct key_table *table)
{
	list_each(page, &table->rkey_buffers, struct rkey_buffer_page, node)
		page_free(page);
}
