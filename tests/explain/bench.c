/*
 * Measures the scanner on made-up logs held in memory, in CPU time. The first log is 1 GB long, to
 * show that memory does not grow. Fails if that log is read at less than TARGET_MB_PER_S.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/explain/scanner.h"
#include "tests/explain/messages.h"

#define TARGET_MB_PER_S 100
#define SAMPLE_SIZE 1000000
#define READ_SIZE 62500
#define LINE_SIZE 1024

static char sample[SAMPLE_SIZE + LINE_SIZE];

static int job_line(char *to)
{
	static const char *const lines[] = {
		"NCCL INFO Channel 03/0 : 4[4] -> 12[4] [send] via NET/IB/2/GDRDMA",
		"NCCL INFO NET/IB : Using [0]mlx5_0:1/RoCE [1]mlx5_1:1/RoCE [RO]; OOB eth0:192.0.2.1<0>",
		"NCCL INFO AllReduce: opCount 1f3 sendbuff 0x7f3a2c000000 recvbuff 0x7f3a2c000000 count 1048576 datatype 7 op 0 root 0 comm 0x55d0c8 [nranks=64] stream 0x55d1f0",
		"iteration 1200/50000 | consumed samples: 614400 | elapsed time per iteration (ms): 812.4 | learning rate: 1.2E-04 | lm loss: 2.31",
		"systemd[1]: Started session-41.scope - Session 41 of User backup.",
		"sshd[812]: Connection closed by 192.0.2.7 port 50122 [preauth]",
		"level=info msg=\"request done\" method=GET path=/v1/health status=200 remote=192.0.2.9",
		"checkpoint: failed to remove local file /scratch/tmp.41: No such file or directory",
	};

	return snprintf(to, LINE_SIZE, "2025-03-03T10:%02ld:%02ld node%ld:%ld [%ld] %s\n",
			random() % 60, random() % 60, random() % 64, random() % 99999, random() % 8,
			lines[random() % ARRAY_SIZE(lines)]);
}

static int flush_line(char *to)
{
	return snprintf(
		to, LINE_SIZE,
		"node1:71:90 [%ld] transport/net_ib.cc:954 NCCL WARN NET/IB : Got completion from peer 192.0.2.2<%ld> with error 5, opcode 0, len 0, vendor err 249\n",
		random() % 8, random() % 65536);
}

static int error_line(char *to)
{
	return snprintf(to, LINE_SIZE, "%s\n", messages[random() % message_count].text);
}

static int junk(char *to)
{
	*to = (char)random();
	return 1;
}

static const struct workload {
	const char *name;
	int (*append)(char *to);
	int megabytes;
	bool has_target;
} workloads[] = {
	{ "job log", job_line, 1000, true },
	{ "flush storm", flush_line, 100, false },
	{ "random bytes", junk, 100, false },
	{ "every format, mixed", error_line, 50, false },
};

/* getrusage() would report the peak of the process that started this one, if that was higher. */
static long peak_kilobytes(void)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[LINE_SIZE];
	long peak = -1;

	while (status && fgets(line, sizeof(line), status))
		if (strncmp(line, "VmHWM:", 6) == 0)
			peak = strtol(line + 6, NULL, 10);
	if (status)
		fclose(status);
	return peak;
}

static bool measure(const struct workload *workload)
{
	struct scanner *scanner;
	clock_t start;
	double rate;

	for (size_t size = 0; size < SAMPLE_SIZE;)
		size += workload->append(sample + size);
	if (scanner_new(&scanner) < 0)
		return false;
	start = clock();
	scanner_start_file(scanner, "-");
	for (int i = 0; i < workload->megabytes; i++)
		for (size_t at = 0; at < SAMPLE_SIZE; at += READ_SIZE)
			scanner_write(scanner, sample + at, READ_SIZE);
	scanner_finish_file(scanner);
	rate = workload->megabytes / ((double)(clock() - start) / CLOCKS_PER_SEC);
	printf("%-20s %5d MB %5.0f MB/s, %" PRIu64 " flushes, peak memory %ld kB\n", workload->name,
	       workload->megabytes, rate, scanner_findings(scanner)->flushes, peak_kilobytes());
	scanner_free(scanner);
	return !workload->has_target || rate >= TARGET_MB_PER_S;
}

int main(void)
{
	bool fast_enough = true;

	for (size_t i = 0; i < ARRAY_SIZE(workloads); i++)
		fast_enough &= measure(&workloads[i]);
	return fast_enough ? EXIT_SUCCESS : EXIT_FAILURE;
}
