/*
 * What the library assumes of a device, by its vendor id. Verbs leaves these things open, and the
 * answers come from the drivers' source. An unknown vendor gets the answer that is always safe.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SOFT_ROCE_VENDOR 0xffffff
#define MELLANOX_VENDOR 0x02c9
#define BROADCOM_VENDOR 0x14e4
#define INTEL_VENDOR 0x8086

/*
 * Whether an error completion names the send that failed, and unsignalled sends that had finished
 * are not flushed. bnxt_re and irdma put the error on the oldest send that has had no completion,
 * and flush all the others.
 */
static inline bool vendor_names_failed_send(uint32_t vendor_id)
{
	return vendor_id == SOFT_ROCE_VENDOR || vendor_id == MELLANOX_VENDOR;
}

/*
 * Whether a request that is posted in ERR may never be flushed. irdma flushes again only for a post
 * to an empty queue, and only after the process itself has moved the QP to ERR. A request that is
 * posted between a failure and that move stays for ever, and so does all that follows it.
 */
static inline bool vendor_loses_flushes(uint32_t vendor_id)
{
	return vendor_id == INTEL_VENDOR;
}

/* Whether a CQ is still usable after ibv_resize_cq() has failed. bnxt_re frees its ring. */
static inline bool vendor_survives_failed_resize(uint32_t vendor_id)
{
	return vendor_id != BROADCOM_VENDOR;
}

/*
 * Whether a QP that fails gives no completion for the SRQ's receive that it was filling:
 * rxe's flush_recv_queue(), and bnxt_re_poll_err_rcqe().
 */
static inline bool vendor_drops_shared_receive(uint32_t vendor)
{
	return vendor == SOFT_ROCE_VENDOR || vendor == BROADCOM_VENDOR;
}
