/*
 * What `rdmactl doctor --hosts` knows of a cluster, and its decisions. Nothing here does I/O.
 *
 * Round 0 asks each host for its facts. In each later round, hosts are examined in pairs, and no
 * host is in two pairs. The doctor's rules judge each examination, and it is kept as links: one
 * between the two hosts themselves, and one for each two ports that were probed.
 *
 *	while ((count = cluster_plan_round(cluster, orders))) {
 *		carry out the orders at once, and pass each result to cluster_record()
 *		cluster_judge(cluster);
 *	}
 *
 * record.c turns reports into ports and links. rounds.c chooses the pairs. verdict.c judges, using
 * rail_groups.c to tell which ports are alike, odd_ports.c to compare those, and blame.c to find
 * the ports that explain the failed links.
 */
#pragma once

#include "lib/base/table.h"
#include "lib/doctor/rules/diagnosis.h"

/* Every host is examined in the first two. The others test suspects again. */
#define CLUSTER_RING_ROUNDS 2
#define CLUSTER_ROUNDS_MAX 4
#define CLUSTER_PORTS_MAX 63			   /* of one host, and so the most rails */
#define CLUSTER_LINKS_MAX (3 * CLUSTER_ROUNDS_MAX) /* of one port */
#define CLUSTER_OWN_FINDINGS_MAX 32
/* Further findings of one cause and severity are folded into one. */
#define CLUSTER_ALIKE_MAX 10
#define NO_RAIL (-1)
#define SEVERITY_COUNT (SEVERITY_INFO + 1)

/* In rising order of importance. */
enum port_result {
	PORT_UNUSED,
	PORT_UNTESTED,
	PORT_OK,
	PORT_ODD,
	PORT_SUSPECT, /* a link failed, and neither end could be blamed */
	PORT_SLOW,
	PORT_LOSSY,
	PORT_FAILED,
	PORT_DOWN,
};

enum host_result {
	HOST_OK,
	HOST_SUSPECT,
	HOST_UNCHECKED,
	HOST_FAULTY,
};

struct cluster_link {
	struct cluster_link *next;
	struct cluster_port *ends[2]; /* the examiner's, then the other host's */
	unsigned int round;
	struct finding *fault;	 /* NULL if it passed */
	int accused;		 /* the end on whose host the fault's fix applies */
	uint64_t bytes_per_s[2]; /* sent by each end; 0 if it was not timed */
	bool explained;		 /* by the verdict on one of its ends */
};

/* What cluster_judge() has concluded. It starts afresh at each call. */
struct port_verdict {
	int rail;
	enum port_result result;
	uint64_t causes; /* a bit for each cause for which it is held responsible */
	unsigned int passes;
	uint64_t bytes_per_s;	    /* the slower direction of its best links */
	uint64_t early_bytes_per_s; /* the same, of the first two links that passed */
	bool broken;	/* its own host has an error for it, which explains any failure */
	bool guilty;	/* it explains a failed link */
	bool convicted; /* by its links alone */
	bool slow;
};

/* A port, or a host as a whole. The second has no device, and its links are the examinations. */
struct cluster_port {
	struct cluster_port *next;
	struct cluster_host *host;
	struct rail id; /* its device, number, address, MTU and rate */
	struct port_name name;
	char interface[IFNAMSIZ], firmware[FACTS_NAME_SIZE];
	bool usable, front_end;
	bool backup; /* of a bond, whose address counts as the active member's alone */
	uint32_t interface_mtu, pcie_mts, pcie_lanes;
	struct optional_number traffic_class, gid_index;
	struct cluster_link *links[CLUSTER_LINKS_MAX];
	size_t link_count;
	struct port_verdict verdict;
};

/* An error or a warning that a host's facts give by themselves. */
struct own_finding {
	struct own_finding *next;
	struct cluster_port *port;
	struct finding finding;
};

struct cluster_host {
	const char *name;
	/* Set by the caller: it has no address that other hosts could use, so it only examines. */
	bool only_examines;
	enum contact contact; /* in round 0 */
	char problem[sizeof(((struct probe_run *)NULL)->problem)];
	char identity[2 * FACTS_NAME_SIZE]; /* empty until its facts have come */
	struct table_entry by_identity;
	const struct cluster_host *same_as; /* it is another name of that host */
	struct cluster_port whole;	    /* its ports follow this one */
	struct own_finding *own_findings;
	size_t own_finding_count;

	enum host_result result;
	uint64_t folded[SEVERITY_COUNT]; /* a bit for each cause */
};

/* The counterparts of one port, on all hosts. */
struct cluster_rail {
	const struct cluster_port *example;
	size_t usable, passing;
};

struct cluster {
	struct cluster_host *hosts;
	size_t host_count;
	struct table identities;
	struct cluster_link *links, **links_end;
	unsigned int next_round;
	size_t examinations;
	struct diagnosis scratch;

	struct cluster_rail rails[CLUSTER_PORTS_MAX];
	size_t rail_count, described_count;
	struct findings findings;
	size_t alike[SEVERITY_COUNT][CAUSE_COUNT];
};

struct cluster_order {
	struct cluster_host *examiner;
	struct cluster_host *host; /* NULL in round 0 */
};

/* How an order has ended. The facts and the run are needed only with CONTACT_MADE. */
struct cluster_result {
	enum contact contact; /* with the examiner */
	const char *problem;
	struct facts *own, *peer; /* they are changed */
	const struct probe_run *run;
};

#define cluster_each_host(host, cluster)                                                           \
	for (struct cluster_host * (host) = (cluster)->hosts;                                      \
	     (host) < (cluster)->hosts + (cluster)->host_count; (host)++)
/* The first of these starts with the host as a whole. */
#define host_each_part(port, host)                                                                 \
	for (struct cluster_port * (port) = &(host)->whole; (port); (port) = (port)->next)
#define host_each_port(port, host)                                                                 \
	for (struct cluster_port * (port) = (host)->whole.next; (port); (port) = (port)->next)

/* The names must outlive the cluster. Returns NULL if memory runs out. */
struct cluster *cluster_new(const char *const *names, size_t count);
void cluster_free(struct cluster *cluster);

/* The three steps of a round return -ENOMEM if memory runs out. */
/* `orders` has room for one for each host. Returns how many there are, which is 0 at the end. */
int cluster_plan_round(struct cluster *cluster, struct cluster_order *orders);
int cluster_record(struct cluster *cluster, const struct cluster_order *order,
		   const struct cluster_result *result);
int cluster_judge(struct cluster *cluster);

bool cluster_is_fine(const struct cluster *cluster);
/* Whether the host has no port on a rail that most hosts have. */
bool cluster_host_lacks_rail(const struct cluster *cluster, struct cluster_host *host, int rail);
/* Whether it can be in a pair. A daemon that takes no orders can still be examined. */
bool cluster_host_takes_part(const struct cluster_host *host);
