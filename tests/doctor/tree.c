/* Builds the fake hosts in temporary directories. */
#include "tests/doctor/tree.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/doctor/facts/sources.h"

#define PORT "sys/class/infiniband/dev0/ports/1/"
#define TOP "../../../../../../"

int bench_setup(void **state)
{
	struct bench *bench = calloc(1, sizeof(*bench));

	*state = bench;
	for (int i = 0; bench && i < 2; i++) {
		struct tree *tree = &bench->trees[i];

		tree->number = i + 1;
		snprintf(tree->facts.host, sizeof(tree->facts.host), "node-%d", tree->number);
		tree->facts.memlock = FACTS_NUMBER_MAX;
		TEXT_COPY(tree->root, "/tmp/rdmad-tree-XXXXXX");
		if (!mkdtemp(tree->root))
			return -1;
	}
	return bench ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path);
}

int bench_teardown(void **state)
{
	struct bench *bench = *state;
	int status = 0;

	for (int i = 0; i < 2; i++)
		status |= nftw(bench->trees[i].root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	free(bench);
	return status;
}

void tree_write(struct tree *tree, const char *path, const char *format, ...)
{
	va_list arguments;
	char full[512];
	FILE *file;

	snprintf(full, sizeof(full), "%s/" PORT "%s", tree->root, path);
	for (char *slash = full + strlen(tree->root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(full, 0700);
		*slash = '/';
	}
	file = fopen(full, "we");
	assert_non_null(file);
	va_start(arguments, format);
	vfprintf(file, format, arguments);
	va_end(arguments);
	fputc('\n', file);
	assert_int_equal(fclose(file), 0);
}

void tree_gid(struct tree *tree, int index, const char *gid, const char *type, const char *netdev)
{
	const char *const files[][2] = { { "gids", gid },
					 { "gid_attrs/types", type },
					 { "gid_attrs/ndevs", netdev } };

	for (size_t i = 0; i < ARRAY_SIZE(files) && files[i][1]; i++) {
		char path[64];

		snprintf(path, sizeof(path), "%s/%d", files[i][0], index);
		tree_write(tree, path, "%s", files[i][1]);
	}
}

static void add_port(struct tree *tree, const char *link_layer, const char *interface)
{
	struct facts *facts = &tree->facts;

	tree_write(tree, "../../node_type", "1: CA");
	tree_write(tree, "state", "4: ACTIVE");
	tree_write(tree, "phys_state", "5: LinkUp");
	tree_write(tree, "rate", "100 Gb/sec (4X EDR)");
	tree_write(tree, "link_layer", "%s", link_layer);
	tree_write(tree, TOP "sys/class/infiniband_verbs/uverbs0/ibdev", "dev0");
	tree_write(tree, TOP "sys/class/misc/rdma_cm/dev", "10:58");
	tree_write(tree, TOP "dev/infiniband/uverbs0", "node");
	tree_write(tree, TOP "dev/infiniband/rdma_cm", "node");

	facts->interface_count = facts->address_count = facts->route_count = 1;
	facts->interfaces[0] = (struct fact_interface){
		.index = 2, .mtu = 4200, .up = true, .carrier = true, .arp = true
	};
	TEXT_COPY(facts->interfaces[0].name, interface);
	facts->addresses[0] = (struct fact_address){ .prefix = 24, .interface = 2 };
	facts->routes[0] = (struct fact_route){ .prefix = 24, .interface = 2, .table = 254 };
	assert_true(address_parse(&facts->routes[0].to, "192.0.2.0"));
	facts->addresses[0].address = facts->routes[0].to;
	facts->addresses[0].address.bytes[15] = tree->number;
}

void tree_ethernet(struct tree *tree)
{
	add_port(tree, "Ethernet", "eth0");
	snprintf(tree->facts.interfaces[0].hardware, FACTS_HARDWARE_SIZE, "02:00:00:00:00:%02x",
		 tree->number);
}

void tree_roce(struct tree *tree)
{
	char gid[64];

	tree_ethernet(tree);
	snprintf(gid, sizeof(gid), "0000:0000:0000:0000:0000:ffff:c000:02%02x", tree->number);
	for (int i = 0; i < 4; i++)
		tree_gid(tree, i, i < 2 ? "fe80:0000:0000:0000:0000:00ff:fe00:0001" : gid,
			 i % 2 ? "RoCE v2" : "IB/RoCE v1", "eth0");
}

void tree_infiniband(struct tree *tree, const char *pkey)
{
	add_port(tree, "InfiniBand", "ib0");
	snprintf(tree->facts.interfaces[0].hardware, FACTS_HARDWARE_SIZE,
		 "00:00:10:49:fe:80:00:00:00:00:00:00:02:00:00:03:00:00:00:%02x", tree->number);
	tree_write(tree, "gids/0", "fe80:0000:0000:0000:0200:0003:0000:00%02x", tree->number);
	tree_write(tree, "gids/1", "fe80:0000:0000:0000:0000:0000:0000:0000");
	tree_write(tree, "sm_lid", "0x1");
	tree_write(tree, "pkeys/0", "%s", pkey);
	tree_write(tree, "pkeys/1", "0x0000");
}

void tree_read(struct tree *tree)
{
	tree->facts.port_count = 0;
	memset(tree->facts.ports, 0, sizeof(tree->facts.ports));
	gather_devices(&tree->facts, tree->root);
	gather_counters(&tree->facts, tree->root);
}

const struct finding *bench_diagnose(struct bench *bench, int hosts)
{
	diagnose(&bench->diagnosis, &bench->trees[0].facts,
		 hosts > 1 ? &bench->trees[1].facts : NULL,
		 bench->run.host[0] ? &bench->run : NULL);
	return bench->diagnosis.findings.list;
}

const char *bench_faults(const struct bench *bench)
{
	const struct findings *findings = &bench->diagnosis.findings;
	static char text[512];
	size_t used = 0;

	text[0] = '\0';
	for (size_t i = 0; i < MIN(findings->count, 8); i++)
		if (findings->list[i].severity != SEVERITY_INFO)
			used += snprintf(text + used, sizeof(text) - used, "%s%s:%s",
					 used ? " " : "",
					 findings->list[i].severity ? "warning" : "error",
					 cause_id(findings->list[i].cause));
	return text;
}

void assert_mentions(const char *text, const char *part)
{
	if (!strstr(text, part))
		fail_msg("\"%s\" is not in \"%s\"", part, text);
}
