/* rdmactl doctor --hosts: hosts.c carries out the rounds, and the others render the verdict. */
#pragma once

#include "lib/base/host_list.h"
#include "lib/doctor/cluster/cluster.h"

/* Returns the exit status. The list must last until the process exits. */
int doctor_check_hosts(const struct host_list *list, bool json);

/* Exits if memory runs out. */
json_object *cluster_to_json(struct cluster *cluster);
void cluster_print(json_object *document);
