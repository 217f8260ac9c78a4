/*
 * rdmactl doctor. It gets the facts of this host, of two saved reports, or of this host and another
 * with probes between them. It then runs the rules (lib/doctor/rules) and prints the findings.
 *
 * Probing needs a TCP source port below 1024, so the local daemon does it if there is one.
 */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/arguments.h"
#include "cli/control.h"
#include "cli/doctor/hosts.h"
#include "cli/doctor/render.h"
#include "cli/doctor/saved.h"
#include "cli/output.h"
#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/probe/probe.h"

#define COUNTER_WATCH_TIME (200 * MSEC)
#define SEE_HELP "; see rdmactl doctor --help"

static const char usage[] =
	"Usage: rdmactl doctor [--save FILE]\n"
	"       rdmactl doctor HOST\n"
	"       rdmactl doctor --hosts LIST\n"
	"       rdmactl doctor --compare FILE FILE\n"
	"Checks this host's RDMA setup, and says how to fix what is wrong. It changes nothing.\n"
	"Run it as the user, and in the container, where the program runs.\n"
	"With HOST it checks both hosts and probes each pair of rails, in 15 s at most. That needs\n"
	"rdmad on HOST, and rdmad or root here; without them it does what it can.\n"
	"With --hosts it has the hosts' daemons examine each other, and names the bad hosts and\n"
	"ports. That needs rdmad on every host and here, and is for root and the admin group.\n"
	"Exits with 1 if it finds an error or a warning; with --save, 0 once the file is written.\n\n"
	"  -H, --hosts LIST   names with commas, Slurm's ranges such as gpu[001-128], or @FILE\n"
	"  -s, --save FILE    also write this host's facts to FILE; with -, print only those\n"
	"  -c, --compare      check two saved hosts, and whether they fit together\n"
	"  -j, --json         print JSON\n";

struct request {
	bool json, compare;
	const char *save, *host;
	const char *files[2];
	struct host_list hosts;
};

static int parse_hosts(struct host_list *hosts, const char *text)
{
	struct host_list_error error;

	if (text[0] == '@' && text[1] ? host_list_read(hosts, text + 1, &error)
				      : host_list_parse(hosts, text, &error))
		return complain(EXIT_USAGE, "--hosts: %s", error.text);
	return hosts->count ? CARRY_ON : complain(EXIT_USAGE, "--hosts names no host" SEE_HELP);
}

static int parse(struct request *request, int argc, char **argv)
{
	static const struct option options[] = {
		{ "save", required_argument, NULL, 's' }, { "hosts", required_argument, NULL, 'H' },
		{ "compare", no_argument, NULL, 'c' },	  { "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },	  { 0 },
	};
	int letter;

	while ((letter = getopt_long(argc, argv, ":s:H:cjh", options, NULL)) != -1) {
		switch (letter) {
		case 's':
			request->save = optarg;
			break;
		case 'H':
			if (parse_hosts(&request->hosts, optarg) != CARRY_ON)
				return EXIT_USAGE;
			break;
		case 'c':
			request->compare = true;
			break;
		case 'j':
			request->json = true;
			break;
		case 'h':
			fputs(usage, stdout);
			return EXIT_FINE;
		default:
			return complain(EXIT_USAGE, "%s %s" SEE_HELP,
					letter == ':' ? "a value is missing after"
						      : "there is no option",
					argv[optind - 1]);
		}
	}
	if (request->hosts.count && (request->compare || request->save))
		return complain(EXIT_USAGE,
				"--hosts goes with neither --save nor --compare" SEE_HELP);
	if (request->hosts.count && optind < argc)
		return complain(
			EXIT_USAGE,
			"unexpected argument \"%s\"; separate hosts with commas, and put ranges in quotes",
			argv[optind]);
	if (request->compare && request->save)
		return complain(EXIT_USAGE, "--save and --compare do not go together" SEE_HELP);
	if (request->compare && argc - optind != 2)
		return complain(EXIT_USAGE, "--compare needs two files from --save" SEE_HELP);
	for (int i = 0; request->compare && i < 2; i++)
		request->files[i] = argv[optind++];
	if (!request->save && optind < argc)
		request->host = argv[optind++];
	if (request->host && (!request->host[0] || strlen(request->host) >= PROBE_HOST_SIZE))
		return complain(EXIT_USAGE, "a host's name has 1 to %d bytes", PROBE_HOST_SIZE - 1);
	if (optind < argc)
		return complain(EXIT_USAGE, "unexpected argument \"%s\"" SEE_HELP, argv[optind]);
	return CARRY_ON;
}

static int report(const struct facts *first, const struct facts *second,
		  const struct probe_run *run, bool json)
{
	static struct diagnosis diagnosis;
	json_object *document;

	diagnose(&diagnosis, first, second, run);
	document = diagnosis_to_json(&diagnosis);
	if (json)
		print_json(document, false);
	else
		diagnosis_print(document);
	json_object_put(document);
	return diagnosis_is_fine(&diagnosis) ? EXIT_FINE : EXIT_NOT_FINE;
}

static int check_this_host(const struct request *request)
{
	struct facts *facts;
	int status;

	if (facts_gather(&facts))
		return complain(EXIT_NOT_FINE, "out of memory");
	if (facts->port_count) {
		usec_t start = system_now();

		usleep(COUNTER_WATCH_TIME);
		facts_recount(facts, system_now() - start);
	}
	if (!request->save) {
		status = report(facts, NULL, NULL, request->json);
	} else {
		status = saved_write(facts, request->save);
		if (status == EXIT_FINE && strcmp(request->save, "-") != 0) {
			report(facts, NULL, NULL, request->json);
			if (!request->json)
				puts("The report is saved. Save one on the other host, then run: "
				     "rdmactl doctor --compare FILE FILE");
		}
	}
	free(facts);
	return status;
}

static int ask_daemon(const char *host, struct probe_run *run, struct facts **peer)
{
	json_object *request = request_new("examine"), *reply;
	struct read_error error;
	int status;

	json_add_text(request, "host", host);
	status = control_ask(request, PROBE_RUN_TIME_MAX / SECOND + REPLY_TIMEOUT_S, &reply);
	if (status == EXIT_FINE && probe_run_from_json(run, peer, reply, &error))
		status = complain(EXIT_NOT_FINE, "cannot use rdmad's reply: %s", error.text);
	json_object_put(reply);
	return status;
}

static int check_with_host(const struct request *request)
{
	static struct probe_run run;
	const struct probe_request probes = { .hosts = { request->host }, .host_count = 1 };
	struct facts *own, *peer = NULL;
	usec_t start = system_now();
	int status = EXIT_FINE;

	if (facts_gather(&own))
		return complain(EXIT_NOT_FINE, "out of memory");
	if (control_daemon_listens())
		status = ask_daemon(request->host, &run, &peer);
	else
		doctor_client_run(&probes, own, &run, &peer);
	if (status == EXIT_FINE && run.contact == CONTACT_UNKNOWN_HOST)
		status = complain(EXIT_NOT_FINE, "cannot find %s: %s", request->host, run.problem);
	if (status == EXIT_FINE) {
		struct peer_addresses probed = probe_run_peer_addresses(&run);

		facts_refresh(own, system_now() - start, &probed);
		status = report(own, peer, &run, request->json);
	}
	free(own);
	free(peer);
	return status;
}

static int compare(const struct request *request)
{
	struct facts *first = NULL, *second = NULL;
	int status = saved_read(&first, request->files[0]);

	if (status == EXIT_FINE)
		status = saved_read(&second, request->files[1]);
	if (status == EXIT_FINE && facts_are_one_host(first, second))
		status = complain(EXIT_USAGE, "both reports are from %s; save one on each host",
				  first->host);
	if (status == EXIT_FINE)
		status = report(first, second, NULL, request->json);
	free(first);
	free(second);
	return status;
}

static int run_doctor(int argc, char **argv)
{
	static struct request request;
	int status = parse(&request, argc, argv);

	if (status != CARRY_ON)
		return status;
	if (request.hosts.count)
		return doctor_check_hosts(&request.hosts, request.json);
	if (request.compare)
		return compare(&request);
	return request.host ? check_with_host(&request) : check_this_host(&request);
}

const struct command command_doctor = { "doctor", "find what is wrong with RDMA here, or to a host",
					run_doctor };
