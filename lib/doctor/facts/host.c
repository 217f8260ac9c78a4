/*
 * Gathers the host's identity, this process's memlock limit and environment, and each interface's
 * ARP sysctls.
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "lib/doctor/facts/files.h"
#include "lib/doctor/facts/sources.h"

static const struct {
	const char *index, *devices;
} gid_variables[FACTS_SETTINGS_MAX] = {
	{ "NCCL_IB_GID_INDEX", "NCCL_IB_HCA" },
	{ "UCX_IB_GID_INDEX", "UCX_NET_DEVICES" },
	{ "NVSHMEM_IB_GID_INDEX", "NVSHMEM_HCA_LIST" },
	{ "MC_GID_INDEX", "MC_TE_FILTERS" },
};

/* CAP_IPC_LOCK lifts the limit only in the initial user namespace, which maps every uid. */
static bool is_memlock_exempt(int proc)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct data[_LINUX_CAPABILITY_U32S_3] = { 0 };
	struct line map = file_line(proc, "self/uid_map");

	return !syscall(SYS_capget, &header, data) &&
	       (data[CAP_TO_INDEX(CAP_IPC_LOCK)].effective & CAP_TO_MASK(CAP_IPC_LOCK)) &&
	       (!map.text[0] || strstr(map.text, " 4294967295"));
}

static void gather_settings(struct facts *facts)
{
	for (size_t i = 0; i < ARRAY_SIZE(gid_variables); i++) {
		const char *value = getenv(gid_variables[i].index);
		const char *devices = getenv(gid_variables[i].devices);
		struct fact_setting *setting = &facts->settings[facts->setting_count];
		struct line line;
		uint64_t index;

		TEXT_COPY(line.text, value ? value : "");
		if (!line_number(line, &index)) /* unset, "auto" or -1 */
			continue;
		TEXT_COPY(setting->name, gid_variables[i].index);
		TEXT_COPY(setting->devices, devices ? devices : "");
		text_make_printable(setting->devices);
		setting->index = MIN(index, UINT16_MAX);
		facts->setting_count++;
	}
}

void gather_host(struct facts *facts, const char *root)
{
	int proc = folder_open(AT_FDCWD, "%s/proc", root);
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	TEXT_COPY(facts->host, file_line(proc, "sys/kernel/hostname").text);
	TEXT_COPY(facts->kernel, file_line(proc, "sys/kernel/osrelease").text);
	TEXT_COPY(facts->boot_id, file_line(proc, "sys/kernel/random/boot_id").text);
	facts->time = time(NULL);
	facts->uptime_s = line_number_or_zero(file_line(proc, "uptime"));
	facts->uid = geteuid();
	facts->parent_pid = getppid();
	getrlimit(RLIMIT_MEMLOCK, &limit);
	facts->memlock = MIN(limit.rlim_cur, FACTS_NUMBER_MAX);
	facts->memlock_exempt = is_memlock_exempt(proc);
	gather_settings(facts);
	folder_close(proc);
}

/* The kernel takes the larger of the interface's value and that for "all". */
static uint32_t effective_sysctl(int conf, const char *interface, const char *name)
{
	uint64_t all = line_number_or_zero(file_line(conf, "all/%s", name));
	uint64_t own = line_number_or_zero(file_line(conf, "%s/%s", interface, name));

	return MAX(all, own);
}

void gather_interface_settings(struct facts *facts, const char *root)
{
	int conf = folder_open(AT_FDCWD, "%s/proc/sys/net/ipv4/conf", root);

	for (size_t i = 0; i < facts->interface_count; i++) {
		struct fact_interface *interface = &facts->interfaces[i];
		int folder = folder_open(AT_FDCWD, "%s/sys/class/net/%s", root, interface->name);

		/* A container can have the host's sysfs, where the name is another interface's. */
		if (!strcmp(file_line(folder, "address").text, interface->hardware))
			TEXT_COPY(interface->driver, file_link(folder, "device/driver").text);
		folder_close(folder);
		interface->arp_ignore = effective_sysctl(conf, interface->name, "arp_ignore");
		interface->arp_announce = effective_sysctl(conf, interface->name, "arp_announce");
		interface->arp_filter = effective_sysctl(conf, interface->name, "arp_filter");
		interface->rp_filter = effective_sysctl(conf, interface->name, "rp_filter");
	}
	folder_close(conf);
}
