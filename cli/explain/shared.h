/*
 * Finds the host or the device that the first failures of a job have in common.
 *
 * A failure has two ends: the host that logged it, and the peer that it names. A bad host is at one
 * end of every early failure, and is often not the one that logs first. Later failures spread to
 * other hosts as ranks exit, so only an unbroken series from the first failure counts.
 *
 * The series must hold failures of two hosts or with two peers, and all those that may be in the
 * first second: when a whole fabric fails, the first few may share a host by chance. Without
 * timestamps, it must hold every failure.
 */
#pragma once

#include "cli/explain/findings.h"

/* A string is empty if the failures do not share it. */
struct shared {
	size_t failures; /* The length of the series, or 0 if nothing is shared. */
	bool by_time;
	char host[HOST_MAX];
	char other_host[HOST_MAX]; /* Set if the whole series is between the same two hosts. */
	char device[DEVICE_MAX];   /* On the host. Without one, the name that every writer used. */
};

/* Whether there are several failures, and they could have come from different hosts. */
bool has_several_sources(const struct findings *findings);

void find_shared(const struct failures *failures, struct shared *shared);
