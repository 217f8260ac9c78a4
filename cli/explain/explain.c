/* Implements the command: its arguments, the reading of files, and the exit status. */
#include "cli/explain/explain.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/explain/printable.h"
#include "cli/explain/report.h"
#include "cli/explain/scanner.h"
#include "cli/output.h"

#define READ_SIZE 65536

static const char usage[] =
	"Usage: rdmactl explain [--json] [FILE...]\n"
	"       rdmactl explain [--json] CODE\n"
	"\n"
	"Finds the first RDMA error in logs, decodes it, and says what to run next.\n"
	"It orders many ranks' logs by time, and names what the first failures share.\n"
	"With no FILE, or for -, it reads standard input. It needs no daemon or device.\n"
	"A CODE is a number, a name or a cause: 12, 0x81, RETRY_EXC_ERR, wrong_gid.\n"
	"\n"
	"  -j, --json  print one JSON object\n"
	"  -h, --help  print this help\n"
	"\n"
	"Exit status: 0 no error found, or a code explained; 1 an error, flushes, or lines\n"
	"that look like RDMA failures found; 2 wrong usage or unreadable input.\n";

static const char not_text_advice[] =
	"  Unpack a compressed log first, for example: zcat FILE | rdmactl explain\n"
	"  Read a journal with journalctl --file, and convert another encoding with iconv.\n";

/* Returns 0 or a negative errno. */
static int scan_stream(struct scanner *scanner, const char *path, FILE *file, enum content *content)
{
	char block[READ_SIZE];
	size_t size;
	int r;

	if (isatty(fileno(file)))
		fputs("Paste the log, then press Ctrl-D.\n", stderr);
	scanner_start_file(scanner, path);
	do {
		size = fread(block, 1, sizeof(block), file);
		r = ferror(file) ? -errno : 0;
		scanner_write(scanner, block, size);
	} while (size == sizeof(block));
	*content = scanner_finish_file(scanner);
	return r;
}

/* Prints why, and returns a negative errno, if the file cannot be read as a log. */
static int scan_file(struct scanner *scanner, const char *path, bool may_be_code)
{
	bool is_stdin = strcmp(path, "-") == 0;
	FILE *file = is_stdin ? stdin : fopen(path, "re");
	enum content content = CONTENT_TEXT;
	int r = file ? scan_stream(scanner, path, file, &content) : -errno;
	char name[PATH_MAX];

	if (file && !is_stdin)
		fclose(file);
	printable_copy(name, sizeof(name), is_stdin ? "standard input" : path);
	if (r < 0) {
		fprintf(stderr, "rdmactl: cannot read %s: %s\n", name, strerror(-r));
		if (r == -ENOENT && may_be_code)
			fputs("  It is not a known code either. Run: rdmactl explain --help\n",
			      stderr);
	} else if (content == CONTENT_BINARY) {
		fprintf(stderr, "rdmactl: cannot read %s: it is not plain text\n%s", name,
			not_text_advice);
		r = -EILSEQ;
	} else if (content == CONTENT_BINARY_WITH_ERRORS) {
		fprintf(stderr, "rdmactl: %s is not plain text, so the report may miss errors\n%s",
			name, not_text_advice);
	}
	return r;
}

static int report_from_files(struct report *report, char *const *paths, int count)
{
	struct scanner *scanner;
	int r = scanner_new(&scanner);

	if (r < 0) {
		fprintf(stderr, "rdmactl: cannot prepare the log patterns: %s\n", strerror(-r));
		return r;
	}
	if (count == 0)
		r = scan_file(scanner, "-", false);
	for (int i = 0; i < count && r == 0; i++)
		r = scan_file(scanner, paths[i], count == 1 && !strpbrk(paths[i], "/."));
	if (r == 0)
		report_from_findings(report, scanner_findings(scanner));
	scanner_free(scanner);
	return r;
}

static int print(const struct report *report, bool json)
{
	int r = 0;

	if (json)
		r = report_print_json(report, stdout);
	else
		report_print_text(report, colour_wanted(), stdout);
	if (r == 0 && fflush(stdout) != 0)
		r = -errno;
	if (r < 0)
		fprintf(stderr, "rdmactl: cannot write the report: %s\n", strerror(-r));
	return r;
}

static int report_bad_option(const char *argument)
{
	char shown[NAME_MAX];

	fprintf(stderr, "rdmactl: explain has no option %s\n  Run: rdmactl explain --help\n",
		printable_copy(shown, sizeof(shown), argument));
	return EXIT_USAGE;
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	struct report report = { 0 };
	bool json = false, is_code;
	int option;

	optind = 0;
	opterr = 0;
	while ((option = getopt_long(argc, argv, "jh", options, NULL)) != -1) {
		if (option == 'h') {
			fputs(usage, stdout);
			return EXIT_FINE;
		}
		if (option != 'j')
			return report_bad_option(optopt && optopt != 'j' && optopt != 'h'
							 ? (char[]){ '-', (char)optopt, '\0' }
							 : argv[optind - 1]);
		json = true;
	}
	argc -= optind;
	argv += optind;

	is_code = argc == 1 && access(argv[0], F_OK) < 0 && report_from_code(&report, argv[0]) == 0;
	if ((!is_code && report_from_files(&report, argv, argc) < 0) || print(&report, json) < 0)
		return EXIT_USAGE;
	return !is_code && report_has_failure(&report) ? EXIT_NOT_FINE : EXIT_FINE;
}

const struct command command_explain = {
	.name = "explain",
	.summary = "find the first RDMA error in a log, or decode a status",
	.run = run,
};
