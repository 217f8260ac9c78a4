/*
 * Tests the command as a user runs it: its arguments, output and exit status. It runs in the folder
 * of sample logs.
 */
#include <fcntl.h>
#include <json-c/json.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/explain/explain.h"
#include "tests/explain/support.h"

#define ARGUMENTS_MAX 8

static char output[1 << 16];

/* Both output streams go to one fd. Returns the exit status. */
static int run_into(int out, const char *input, const char *const *arguments)
{
	int in = memfd_create("input", 0), status = 0;
	pid_t child;

	assert_int_equal(pwrite(in, input, strlen(input), 0), strlen(input));
	fflush(NULL);
	child = fork();
	assert_true(child >= 0);
	if (child == 0) {
		char *argv[ARGUMENTS_MAX] = { "explain" };
		int argc = 1;

		while (*arguments)
			argv[argc++] = (char *)*arguments++;
		dup2(in, STDIN_FILENO);
		dup2(out, STDOUT_FILENO);
		dup2(out, STDERR_FILENO);
		status = command_explain.run(argc, argv);
		fflush(NULL);
		_exit(status);
	}
	close(in);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

static int run(const char *input, const char *const *arguments)
{
	int out = memfd_create("output", 0), status = run_into(out, input, arguments);

	memset(output, 0, sizeof(output));
	assert_true(pread(out, output, sizeof(output) - 1, 0) > 0);
	close(out);
	return status;
}

#define RUN(input, ...) run(input, (const char *const[]){ __VA_ARGS__, NULL })
#define assert_printed(text) assert_non_null(strstr(output, text))

static void check_sample(const char *name, struct json_object *expected)
{
	struct json_object *first = json_object_object_get(expected, "first_error");
	struct json_object *flushes = json_object_object_get(expected, "flushes");
	struct json_object *causes = json_object_object_get(expected, "causes_include");
	struct json_object *top = json_object_object_get(expected, "first_cause");
	struct json_object *report, *found = NULL;

	assert_int_equal(RUN("", "--json", name), first || json_object_get_int(flushes));
	report = json_tokener_parse(output);
	assert_true(json_object_object_get_ex(report, "first_error", &found));
	assert_true(json_object_equal(json_object_object_get(report, "flushes"), flushes));
	assert_int_equal(!found, !first);
	if (first) {
		json_object_object_foreach(first, key, value)
			if (!json_object_equal(json_object_object_get(found, key), value))
				fail_msg("%s: wrong %s in %s", name, key, output);
	}
	for (size_t i = 0; causes && i < json_object_array_length(causes); i++) {
		char entry[64];

		snprintf(entry, sizeof(entry), "\"cause\":\"%s\"",
			 json_object_get_string(json_object_array_get_idx(causes, i)));
		assert_printed(entry);
	}
	if (top) {
		found = json_object_array_get_idx(json_object_object_get(report, "causes"), 0);
		if (!json_object_equal(json_object_object_get(found, "cause"), top))
			fail_msg("%s: wrong first cause in %s", name, output);
	}
	json_object_put(report);
}

static void test_sample_logs_give_what_is_expected(void **state)
{
	struct json_object *samples = json_object_from_file("expected.json");

	(void)state;
	assert_true(json_object_object_length(samples) > 0);
	json_object_object_foreach(samples, name, expected)
		check_sample(name, expected);
	json_object_put(samples);
}

static void test_standard_input_is_the_default(void **state)
{
	(void)state;
	assert_int_equal(RUN("\nwc status 13\n", NULL), EXIT_NOT_FINE);
	assert_printed("First error at line 2\n");
	assert_int_equal(RUN("", NULL), EXIT_FINE);
	assert_printed("the input is empty");
}

static void test_several_files_are_read_in_order(void **state)
{
	(void)state;
	assert_int_equal(RUN("WR flushed", "not-rdma.log", "-", "nccl-2.10.log", "spdk-stale.log"),
			 EXIT_NOT_FINE);
	assert_printed("First error at nccl-2.10.log:2\n");
	assert_printed("spdk-stale.log:1: CM event 8");
	assert_printed("2 flushes");
}

static void test_an_unknown_failure_is_shown_and_gets_no_all_clear(void **state)
{
	static const char log[] = "starting\nxfer: RDMA channel 1 failed \033[2J\a(error 77)\n"
				  "xfer: RDMA channel 22 failed (error 77)\nxfer: lost QP 9\n";

	(void)state;
	assert_int_equal(RUN(log, NULL), EXIT_NOT_FINE);
	assert_null(strstr(output, "No RDMA error"));
	assert_printed("3 lines look like one.\n  line 2: xfer: RDMA channel 1 failed (error 77)\n"
		       "  line 4: xfer: lost QP 9\n  and 1 more\n");
	assert_int_equal(RUN(log, "--json"), EXIT_NOT_FINE);
	assert_printed("\"first_error\":null");
	assert_printed("\"line\":4,\"text\":\"xfer: lost QP 9\"}],\"unrecognised_lines\":3");
	assert_int_equal(RUN("NCCL INFO NET/IB : No device found.\n", NULL), EXIT_NOT_FINE);
	assert_printed("1. no_device");
}

static void test_the_peers_log_gives_clues(void **state)
{
	(void)state;
	assert_int_equal(RUN(" Mtu : 4096[B]\n", "perftest-roce.log", "-"), EXIT_NOT_FINE);
	assert_printed("1. mtu_mismatch");
	assert_printed("/doc/rdmad/troubleshooting.md#mtu_mismatch\n");
}

static void test_codes_are_looked_up(void **state)
{
	static const char *const cases[][2] = {
		{ "12", "status 12 (RETRY_EXC_ERR)" },
		{ "12", "errno 12 (ENOMEM)" },
		{ "0xc", "RETRY_EXC_ERR" },
		{ "0", "SUCCESS" },
		{ "5", "first_error_missing" },
		{ "129", "transport timeout" },
		{ "-110", "ETIMEDOUT" },
		{ "RETRY_EXC_ERR", "status 12" },
		{ "ibv_wc_rnr_retry_exc_err", "status 13" },
		{ "Work Request Flushed Error", "status 5" },
		{ "RDMA_CM_EVENT_UNREACHABLE", "rdma_filtered" },
		{ "IB_CM_REJ_STALE_CONN", "stale_connection" },
		{ "IBV_EVENT_PORT_ERR", "link_down" },
		{ "ENODATA", "errno 61" },
		{ "arp_flux", "arp_ignore" },
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(RUN("", "--", cases[i][0]), EXIT_FINE);
		assert_printed(cases[i][1]);
	}
	assert_int_equal(RUN("", "12", "--json"), EXIT_FINE);
	assert_printed("\"line\":null,\"status\":12,\"name\":\"RETRY_EXC_ERR\"");
}

static void test_bad_usage_and_unreadable_input_say_why(void **state)
{
	(void)state;
	assert_int_equal(RUN("", "--jason"), EXIT_USAGE);
	assert_printed("no option --jason");
	assert_int_equal(RUN("", "-xy"), EXIT_USAGE);
	assert_printed("no option -x");
	assert_int_equal(RUN("", "99999999999999999999"), EXIT_USAGE);
	assert_printed("not a known code");
	assert_int_equal(RUN("", "rping.log", "gone\033[2J.log"), EXIT_USAGE);
	assert_printed("cannot read gone?[2J.log");
	assert_int_equal(RUN("", "."), EXIT_USAGE);
	assert_printed("Is a directory");
	assert_int_equal(RUN("", "--help"), EXIT_FINE);
	assert_printed("Usage: rdmactl explain");
}

/* Runs explain on what a shell command prints, and optionally on rping.log after it. */
static int run_on_output_of(const char *command, bool with_other_log)
{
	int file = memfd_create("made", 0), status;
	char line[512], path[32];

	snprintf(path, sizeof(path), "/dev/fd/%d", file);
	snprintf(line, sizeof(line), "(%s) > %s", command, path);
	assert_int_equal(system(line), 0);
	status = RUN("", path, with_other_log ? "rping.log" : NULL);
	close(file);
	return status;
}

static void test_a_compressed_log_is_never_called_free_of_errors(void **state)
{
	static const char *const compressors[] = {
		"gzip -1", "gzip -9", "bzip2 -1", "bzip2 -9",	   "xz -1",
		"lzma -1", "zstd -1", "zstd -9",  "zstd --fast=5", "zstd --fast=50 --no-check",
		"lz4 -1",  "lz4 -9",  "lz4 -l",
	};
	static const char *const logs[] = {
		"echo wc status 12", "cat nccl-2.10.log",	 "cat not-rdma.log",
		"cat *.log",	     "seq 50000; cat rping.log",
	};

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(compressors); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(logs); j++) {
			char command[256];

			snprintf(command, sizeof(command), "(%s) | %s -c", logs[j], compressors[i]);
			if (run_on_output_of(command, false) == EXIT_FINE ||
			    !strstr(output, "is not plain text") || strstr(output, "No RDMA error"))
				fail_msg("%s: %s", command, output);
		}
	}
}

static void test_errors_in_another_file_do_not_hide_a_compressed_one(void **state)
{
	(void)state;
	assert_int_equal(run_on_output_of("bzip2 -1 < nccl-2.10.log", true), EXIT_USAGE);
	assert_printed("is not plain text");
	assert_printed("zcat FILE | rdmactl explain");
}

static void test_an_error_among_binary_data_is_reported_with_a_warning(void **state)
{
	(void)state;
	assert_int_equal(run_on_output_of("seq 999 | gzip; echo; cat rping.log", false),
			 EXIT_NOT_FINE);
	assert_printed("the report may miss errors");
	assert_printed("First error at");
}

static bool is_coloured_on_a_terminal(void)
{
	int master = posix_openpt(O_RDWR | O_NOCTTY), terminal;
	ssize_t size;

	assert_true(master >= 0 && unlockpt(master) == 0);
	terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
	assert_int_equal(run_into(terminal, "", (const char *const[]){ "13", NULL }), EXIT_FINE);
	size = read(master, output, sizeof(output));
	assert_true(size > 0);
	close(terminal);
	close(master);
	return memchr(output, '\033', size) != NULL;
}

static void test_colour_is_only_for_a_terminal_that_wants_it(void **state)
{
	(void)state;
	setenv("TERM", "xterm", 1);
	unsetenv("NO_COLOR");
	assert_true(is_coloured_on_a_terminal());
	RUN("", "13");
	assert_null(strchr(output, '\033'));
	setenv("NO_COLOR", "1", 1);
	assert_false(is_coloured_on_a_terminal());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_sample_logs_give_what_is_expected),
		cmocka_unit_test(test_standard_input_is_the_default),
		cmocka_unit_test(test_several_files_are_read_in_order),
		cmocka_unit_test(test_an_unknown_failure_is_shown_and_gets_no_all_clear),
		cmocka_unit_test(test_the_peers_log_gives_clues),
		cmocka_unit_test(test_codes_are_looked_up),
		cmocka_unit_test(test_bad_usage_and_unreadable_input_say_why),
		cmocka_unit_test(test_a_compressed_log_is_never_called_free_of_errors),
		cmocka_unit_test(test_errors_in_another_file_do_not_hide_a_compressed_one),
		cmocka_unit_test(test_an_error_among_binary_data_is_reported_with_a_warning),
		cmocka_unit_test(test_colour_is_only_for_a_terminal_that_wants_it),
	};

	if (chdir(SOURCE_DIR "/logs") < 0)
		return EXIT_FAILURE;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
