/* Builds the JSON that docs/doctor.md describes. */
#include "cli/doctor/verdict.h"

#include <time.h>

#include "cli/doctor/matrix.h"
#include "cli/doctor/put.h"
#include "cli/output.h"

static void put_finding(json_object *list, const struct finding *finding)
{
	static const char *const severities[] = { "error", "warning", "info" };
	json_object *object = put(list, NULL, json_object_new_object());
	bool runs = finding->command[0];

	put_text(object, "cause", cause_get(finding->cause)->id);
	put_text(object, "severity", severities[finding->severity]);
	put_text(object, "host", finding->host);
	put_text(object, "evidence", finding->evidence);
	put_text(object, "fix", runs ? finding->command : finding->advice);
	put(object, "fix_is_command", json_object_new_boolean(runs));
	put_text(object, "note", runs ? finding->advice : NULL);
}

static void put_port(json_object *list, const struct fact_port *port, const struct endpoint *end,
		     const struct fact_gid *gid)
{
	json_object *object = put(list, NULL, json_object_new_object());
	uint32_t mtu = end ? end->mtu : port->active_mtu;
	const char *type = port->transport == TRANSPORT_INFINIBAND ? "InfiniBand" : NULL;

	if (gid && !type)
		type = gid->v2 ? "RoCE v2" : "RoCE v1";
	put_text(object, "device", port->device);
	put(object, "port", json_object_new_int64(port->number));
	put_text(object, "state", facts_state_name(port->state));
	put_text(object, "interface",
		 end && end->interface ? end->interface->name : port->interface);
	put_text(object, "address",
		 end && end->address ? address_format(&end->address->address).text : NULL);
	put_known(object, "gid_index", gid, gid ? gid->index : 0);
	put_text(object, "type", type);
	put_known(object, "mtu", mtu, mtu);
	put_known(object, "rate_mbps", port->rate_mbps, port->rate_mbps);
}

static void put_host(json_object *list, const struct host_view *host_view)
{
	const struct facts *facts = host_view->facts;
	json_object *object = put(list, NULL, json_object_new_object()), *ports;
	time_t time = facts->time;
	char date[32] = "";
	struct tm parts;

	if (gmtime_r(&time, &parts))
		strftime(date, sizeof(date), "%FT%TZ", &parts);
	put_text(object, "host", host_view->label);
	put_text(object, "kernel", facts->kernel);
	put_text(object, "time", date);
	ports = put(object, "ports", json_object_new_array());
	for (const struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++) {
		for (const struct endpoint *end = host_view->ends;
		     end < host_view->ends + host_view->end_count; end++)
			if (end->port == port)
				put_port(ports, port, end, end_gid(end));
		if (!host_view_uses_port(host_view, port))
			put_port(ports, port, NULL, NULL);
	}
}

/* These lines get pasted into a shell, as fixes do. */
static void put_settings(json_object *object, const struct pairing *pairing, int side, uint32_t mtu)
{
	const struct fact_port *port = pairing->ends[side]->port;
	const char *device = is_plain_word(port->device) ? port->device : "DEVICE";
	uint32_t gid = pairing->gids[side]->index;
	struct words perftest = words_of("-d %s -i %u", device, port->number);
	struct words nccl = words_of("NCCL_IB_HCA==%s:%u", device, port->number);
	struct words ucx = words_of("UCX_NET_DEVICES=%s:%u", device, port->number);

	if (port->transport == TRANSPORT_ROCE) {
		perftest = words_of("%s -x %u", perftest.text, gid);
		nccl = words_of("%s NCCL_IB_GID_INDEX=%u", nccl.text, gid);
		ucx = words_of("%s UCX_IB_GID_INDEX=%u", ucx.text, gid);
	}
	if (mtu) {
		perftest = words_of("%s -m %u", perftest.text, mtu);
		ucx = words_of("%s UCX_IB_PATH_MTU=%u", ucx.text, mtu);
	}
	put_text(object, "perftest", perftest.text);
	put_text(object, "nccl", nccl.text);
	put_text(object, "ucx", ucx.text);
}

static void put_path(json_object *list, const struct pairing *pairing)
{
	json_object *path = put(list, NULL, json_object_new_object()), *ends;
	uint32_t mtu = pairing_mtu(pairing);

	put_known(path, "mtu", mtu, mtu);
	put(path, "routed", json_object_new_boolean(pairing->routed));
	ends = put(path, "ends", json_object_new_array());
	for (int side = 0; side < 2; side++) {
		json_object *end;

		put_port(ends, pairing->ends[side]->port, pairing->ends[side], pairing->gids[side]);
		end = json_object_array_get_idx(ends, side);
		put_text(end, "host", pairing->hosts[side]->label);
		put_settings(end, pairing, side, mtu);
	}
}

json_object *verdict_new(const struct diagnosis *diagnosis)
{
	json_object *verdict = json_object_new_object(), *list;
	bool fine = diagnosis_is_fine(diagnosis);

	put(verdict, "fine", json_object_new_boolean(fine));
	list = put(verdict, "findings", json_object_new_array());
	for (size_t i = 0; i < diagnosis->findings.count; i++)
		put_finding(list, &diagnosis->findings.list[i]);
	put(verdict, "omitted", json_object_new_int64(diagnosis->findings.omitted));
	list = put(verdict, "hosts", json_object_new_array());
	for (size_t i = 0; i < diagnosis->host_count; i++)
		put_host(list, &diagnosis->hosts[i]);
	put_text(verdict, "contact",
		 diagnosis->examination ? contact_name(diagnosis->examination->contact) : NULL);
	matrix_put(put(verdict, "probes", json_object_new_array()), diagnosis);
	list = put(verdict, "paths", json_object_new_array());
	if (!findings_count(&diagnosis->findings, SEVERITY_ERROR))
		for (size_t i = 0; i < diagnosis->pairing_count; i++)
			put_path(list, &diagnosis->pairings[i]);
	return verdict;
}
