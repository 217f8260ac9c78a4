/* One reading of this host's ports, GIDs and addresses, matched up into rails. */
#pragma once

#include <ifaddrs.h>
#include <infiniband/verbs.h>

#include "daemon/config/config.h"
#include "daemon/core/core.h"

struct survey {
	const struct config *config;
	struct inventory inventory;
	bool overflowed;
	struct ifaddrs *interfaces;
};

/* Whatever it stores is to be freed, even on failure. */
int survey_begin(const struct config *config, struct survey **survey);
int survey_device(struct survey *survey, struct ibv_context *context, uint8_t port_count);
void survey_free(struct survey *survey);
/* A port that the configuration leaves out gets no rails. */
bool survey_uses_port(const struct config *config, const char *device, unsigned int port);

/* The matching, apart from the reading. The GIDs are the whole device's. */
void survey_match_port(struct survey *survey, const struct port *port, uint32_t device_index,
		       const struct ibv_gid_entry *gids, size_t gid_count);
