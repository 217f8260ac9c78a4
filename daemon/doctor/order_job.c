/* The helper process of an order. Its report reveals what a probe run's server would. */
#include <stdio.h>
#include <stdlib.h>

#include "daemon/doctor/orders.h"
#include "lib/base/system.h"
#include "lib/doctor/facts/gather.h"
#include "lib/doctor/probe/redact.h"
#include "lib/doctor/rules/host_view.h"

static void examine(struct order_report *report, struct probe_request *request, const char *host)
{
	usec_t start = system_now();
	struct peer_addresses probed;

	request->hosts[request->host_count++] = host;
	request->no_cm_ping = true;
	doctor_client_run(request, report->own, &report->run, &report->peer);
	probed = probe_run_peer_addresses(&report->run);
	facts_refresh(report->own, system_now() - start, &probed);
}

static void redact(struct order_report *report)
{
	struct address addresses[ENDPOINTS_MAX];
	struct host_view peer = { .end_count = 0 };
	size_t count = 0;

	if (report->peer)
		host_view_init(&peer, report->peer);
	for (size_t i = 0; i < peer.end_count; i++)
		if (peer.ends[i].address)
			addresses[count++] = peer.ends[i].address->address;
	facts_redact(report->own, addresses, count);
}

bool order_job_run(struct probe_request *request, const char *host)
{
	static struct order_report report;
	json_object *document;
	const char *text;
	bool printed;

	if (facts_gather(&report.own))
		return false;
	if (host)
		examine(&report, request, host);
	redact(&report);
	document = order_report_to_json(&report);
	text = json_render(document, false);
	printed = text && fputs(text, stdout) >= 0 && !fflush(stdout);
	json_object_put(document);
	free(report.own);
	free(report.peer);
	return printed;
}
