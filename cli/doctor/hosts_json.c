/* Builds the JSON output of doctor --hosts, which docs/cluster.md describes. */
#include "cli/doctor/hosts.h"
#include "cli/doctor/render.h"
#include "cli/output.h"

static const char *const host_results[] = { "ok", "suspect", "unchecked", "faulty" };
static const char *const port_results[] = { "unused", "untested", "ok",	    "odd", "suspect",
					    "slow",   "lossy",	  "failed", "down" };

static struct words rail_name(const struct cluster *cluster, int rail)
{
	const struct rail *id = &cluster->rails[rail].example->id;

	return words_of("%s/%u", id->device, id->port);
}

static void add_port(json_object *list, const struct cluster *cluster,
		     const struct cluster_port *port)
{
	json_object *object = json_add_object(list, NULL);
	const struct port_verdict *verdict = &port->verdict;
	const struct rail *id = &port->id;

	json_add_text(object, "device", id->device);
	json_add_number(object, "port", id->port);
	json_add_text(object, "rail",
		      verdict->rail == NO_RAIL ? NULL : rail_name(cluster, verdict->rail).text);
	json_add_text(object, "result", port_results[verdict->result]);
	json_add_text(object, "address",
		      address_is_set(&id->address) ? address_format(&id->address).text : NULL);
	json_add_number_if(object, "mtu", id->mtu, id->mtu);
	json_add_number_if(object, "rate_mbps", id->speed, id->speed);
	json_add_number_if(object, "gid_index", port->gid_index.known, port->gid_index.value);
	json_add_number_if(object, "traffic_class", port->traffic_class.known,
			   port->traffic_class.value);
	json_add_text(object, "firmware", port->firmware);
	json_add_number_if(object, "pcie_mts", port->pcie_mts, port->pcie_mts);
	json_add_number_if(object, "pcie_lanes", port->pcie_lanes, port->pcie_lanes);
	json_add_number_if(object, "bytes_per_s", verdict->bytes_per_s,
			   (int64_t)verdict->bytes_per_s);
}

static void add_host(json_object *list, const struct cluster *cluster, struct cluster_host *host)
{
	json_object *object = json_add_object(list, NULL), *inner;

	json_add_text(object, "host", host->name);
	json_add_text(object, "result", host_results[host->result]);
	json_add_text(object, "contact", contact_name(host->contact));
	inner = json_add_array(object, "partners");
	for (size_t i = 0; i < host->whole.link_count; i++) {
		const struct cluster_link *link = host->whole.links[i];

		json_add_text(inner, NULL, link->ends[link->ends[0] == &host->whole]->host->name);
	}
	inner = json_add_array(object, "ports");
	host_each_port(port, host)
		add_port(inner, cluster, port);
	inner = json_add_array(object, "missing");
	for (int rail = 0; rail < (int)cluster->rail_count; rail++)
		if (cluster_host_lacks_rail(cluster, host, rail))
			json_add_text(inner, NULL, rail_name(cluster, rail).text);
}

static bool is_in_use(struct cluster *cluster, int rail)
{
	cluster_each_host(host, cluster)
		host_each_port(port, host)
			if (port->verdict.rail == rail && port->verdict.result != PORT_UNUSED)
				return true;
	return false;
}

json_object *cluster_to_json(struct cluster *cluster)
{
	json_object *document = json_object_new_object(), *list;

	json_add_bool(document, "fine", cluster_is_fine(cluster));
	list = json_add_array(document, "findings");
	for (size_t i = 0; i < cluster->findings.count; i++) {
		const struct finding *finding = &cluster->findings.list[i];
		json_object *object = finding_to_json(list, finding);

		json_add_text(object, "device", finding->device);
		json_add_number_if(object, "port", finding->device[0], finding->port);
	}
	json_add_number(document, "omitted", (int64_t)cluster->findings.omitted);
	for (enum host_result result = HOST_FAULTY; result > HOST_OK; result--) {
		list = json_add_array(document, host_results[result]);
		cluster_each_host(host, cluster)
			if (host->result == result)
				json_add_text(list, NULL, host->name);
	}
	json_add_number(document, "rounds", cluster->next_round - 1);
	json_add_number(document, "examinations", (int64_t)cluster->examinations);
	list = json_add_array(document, "rails");
	for (int rail = 0; rail < (int)cluster->rail_count; rail++)
		if (is_in_use(cluster, rail))
			json_add_text(list, NULL, rail_name(cluster, rail).text);
	list = json_add_array(document, "hosts");
	cluster_each_host(host, cluster)
		if (!host->same_as)
			add_host(list, cluster, host);
	require_memory(json_finish(document));
	return document;
}
