/* Builds doctor's JSON output from a diagnosis. */
#include "cli/doctor/render.h"

#include <time.h>

#include "cli/output.h"

json_object *finding_to_json(json_object *list, const struct finding *finding)
{
	static const char *const severities[] = { "error", "warning", "info" };
	json_object *object = json_add_object(list, NULL);
	bool runs = finding->command[0];

	json_add_text(object, "cause", cause_id(finding->cause));
	json_add_text(object, "severity", severities[finding->severity]);
	json_add_text(object, "host", finding->host);
	json_add_text(object, "evidence", finding->evidence);
	json_add_text(object, "fix", runs ? finding->command : finding->advice);
	json_add_bool(object, "fix_is_command", runs);
	json_add_text(object, "note", runs ? finding->advice : NULL);
	return object;
}

static json_object *add_port(json_object *list, const struct fact_port *port,
			     const struct endpoint *end, const struct fact_gid *gid)
{
	json_object *object = json_add_object(list, NULL);
	uint32_t mtu = end ? end->mtu : port->active_mtu;
	const char *type = port->transport == TRANSPORT_INFINIBAND ? "InfiniBand" : NULL;

	if (gid && !type)
		type = gid->v2 ? "RoCE v2" : "RoCE v1";
	json_add_text(object, "device", port->device);
	json_add_number(object, "port", port->number);
	json_add_text(object, "state", facts_state_name(port->state));
	json_add_text(object, "interface",
		      end && end->interface ? end->interface->name : port->interface);
	json_add_text(object, "address",
		      end && end->address ? address_format(&end->address->address).text : NULL);
	json_add_number_if(object, "gid_index", gid, gid ? gid->index : 0);
	json_add_text(object, "type", type);
	json_add_number_if(object, "mtu", mtu, mtu);
	json_add_number_if(object, "rate_mbps", port->rate_mbps, port->rate_mbps);
	json_add_number_if(object, "traffic_class", port->traffic_class.known,
			   port->traffic_class.value);
	return object;
}

static void add_host(json_object *list, const struct host_view *host)
{
	const struct facts *facts = host->facts;
	json_object *object = json_add_object(list, NULL), *ports;
	time_t time = facts->time;
	char date[32] = "";
	struct tm parts;

	if (gmtime_r(&time, &parts))
		strftime(date, sizeof(date), "%FT%TZ", &parts);
	json_add_text(object, "host", host->label);
	json_add_text(object, "kernel", facts->kernel);
	json_add_text(object, "time", date);
	ports = json_add_array(object, "ports");
	for (const struct fact_port *port = facts->ports; port < facts->ports + facts->port_count;
	     port++) {
		for (const struct endpoint *end = host->ends; end < host->ends + host->end_count;
		     end++)
			if (end->port == port)
				add_port(ports, port, end, endpoint_gid(end));
		if (!host_view_uses_port(host, port))
			add_port(ports, port, NULL, NULL);
	}
}

static void add_path(json_object *list, const struct pairing *pairing, bool is_rail)
{
	json_object *path = json_add_object(list, NULL), *ends;
	uint32_t mtu = pairing_mtu(pairing);

	json_add_number_if(path, "mtu", mtu, mtu);
	json_add_bool(path, "routed", pairing->routed);
	json_add_bool(path, "rail", is_rail);
	ends = json_add_array(path, "ends");
	for (int side = 0; side < 2; side++) {
		json_object *end = add_port(ends, pairing->ends[side]->port, pairing->ends[side],
					    pairing->gids[side]);

		json_add_text(end, "host", pairing->hosts[side]->label);
		settings_of_end_to_json(end, pairing, side);
	}
}

json_object *diagnosis_to_json(const struct diagnosis *diagnosis)
{
	json_object *document = json_object_new_object(), *list;
	bool fine = diagnosis_is_fine(diagnosis);
	bool works = !findings_count(&diagnosis->findings, SEVERITY_ERROR);

	json_add_bool(document, "fine", fine);
	list = json_add_array(document, "findings");
	for (size_t i = 0; i < diagnosis->findings.count; i++)
		finding_to_json(list, &diagnosis->findings.list[i]);
	json_add_number(document, "omitted", diagnosis->findings.omitted);
	list = json_add_array(document, "hosts");
	for (size_t i = 0; i < diagnosis->host_count; i++)
		add_host(list, &diagnosis->hosts[i]);
	json_add_text(document, "contact",
		      diagnosis->run ? contact_name(diagnosis->run->contact) : NULL);
	probes_to_json(json_add_array(document, "probes"), diagnosis);
	list = json_add_array(document, "paths");
	for (size_t i = 0; works && i < diagnosis->pairing_count; i++)
		add_path(list, &diagnosis->pairings[i], diagnosis->is_rail[i]);
	list = json_add_array(document, "settings");
	if (works)
		settings_to_json(list, diagnosis);
	if (works && diagnosis->crossing != CROSSING_UNKNOWN)
		json_add_bool(document, "rail_only", diagnosis->crossing == CROSSING_FAILS);
	else
		json_add_null(document, "rail_only");
	require_memory(json_finish(document));
	return document;
}
