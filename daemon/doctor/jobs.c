/* The main function of a helper process, and the jobs that it can run (helper.h). */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/doctor/helper.h"
#include "daemon/doctor/orders.h"
#include "daemon/doctor/probe_settings.h"
#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/probe/dial.h"
#include "lib/doctor/probe/probe.h"
#include "lib/doctor/rules/diagnosis.h"

#define AUTO_DIAGNOSIS_NICENESS 5

static struct probe_run run;

static bool print_reply(const struct facts *peer)
{
	json_object *reply = probe_run_to_json(&run, peer);
	const char *text;
	bool printed;

	json_add_bool(reply, "ok", true);
	reply = json_finish(reply);
	text = json_render(reply, false);
	printed = text && puts(text) >= 0;
	json_object_put(reply);
	return printed;
}

static bool print_cause(const struct facts *own, const struct facts *peer)
{
	static struct diagnosis diagnosis;
	const struct finding *fault;

	diagnose(&diagnosis, own, peer, &run);
	fault = diagnosis_first_fault(&diagnosis);
	return !fault || printf("%s\n%s\n", cause_id(fault->cause), fault->evidence) > 0;
}

static bool ask(struct probe_request *request, char **hosts, bool auto_diagnosis)
{
	usec_t start = system_now();
	struct facts *own, *peer;
	bool printed;

	while (*hosts && request->host_count < PROBE_HOSTS_MAX)
		request->hosts[request->host_count++] = *hosts++;
	if (!request->host_count || facts_gather(&own))
		return false;
	doctor_client_run(request, own, &run, &peer);
	if (auto_diagnosis)
		facts_refresh(own, system_now() - start,
			      &(struct peer_addresses){ { request->remote }, 1 });
	printed = auto_diagnosis ? print_cause(own, peer) : print_reply(peer);
	free(own);
	free(peer);
	return printed && !fflush(stdout);
}

int helper_main(int argc, char **argv)
{
	struct probe_request request = { 0 };
	const char *job = argc > 1 ? argv[1] : "";
	bool done = false;

	prctl(PR_SET_NAME, HELPER_NAME);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	alarm(HELPER_LIFE_S);
	dial_through_relay(STDIN_FILENO);
	if (!strcmp(job, job_names[JOB_ANSWER])) {
		doctor_server_run(STDIN_FILENO);
		done = true;
	} else if (!strcmp(job, job_names[JOB_ORDER]) && argc > 3) {
		done = probe_settings_parse(&request, argv[2]) &&
		       address_parse(&request.origin, argv[3]) && order_job_run(&request, argv[4]);
	} else if (!strcmp(job, job_names[JOB_ASK]) && argc > 3) {
		done = probe_settings_parse(&request, argv[2]) && ask(&request, argv + 3, false);
	} else if (!strcmp(job, job_names[JOB_AUTO_DIAGNOSIS]) && argc > 5) {
		/* No user is waiting for this job, and the daemon needs the CPU for recovery. */
		setpriority(PRIO_PROCESS, 0, AUTO_DIAGNOSIS_NICENESS);
		done = probe_settings_parse(&request, argv[2]) &&
		       address_parse(&request.local, argv[3]) &&
		       address_parse(&request.remote, argv[4]) && ask(&request, argv + 5, true);
	}
	return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
