/*
 * The adoption layer heals the RC QPs of a program that knows nothing of rdmad. lib/preload loads
 * it, and sends it the program's verbs calls.
 *
 * The program keeps its real context, PD, MRs, CQs and QP, and connects the QP by itself. From INIT
 * on, its requests pass through a replay queue of the client library, which is linked in here. Once
 * the daemons have matched the two ends, the QP is a managed connection whose first generation is
 * borrowed. lib/client/adopter.h lists what that library needs from this folder.
 *
 *	context.h    the program's contexts, whose data-path calls are replaced
 *	memory.h     its PDs and MRs, and their copies on other devices
 *	cq.h         its CQs: polling, and completion events
 *	qp.h         its QPs: recording requests, matching, and later generations
 *	srq.h        its SRQs, and the staging of messages while a QP is on another device
 *	datagram.h   its UD QPs, on Soft-RoCE
 *	async_events.h  the asynchronous events that it reads
 *
 * The locks are the client library's, and are taken in its order. The client's lock guards the
 * layer's lists and the lifetime of its objects. It is not held across the program's own verbs.
 */
#pragma once

#include "lib/preload/calls.h"

/* Set before any other function of the layer runs. */
extern const struct preload *preload;
