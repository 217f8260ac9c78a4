/* Implements event_json.h. docs/control.md describes each type of event. */
#include "daemon/control/event_json.h"

#include "daemon/control/kinds.h"
#include "daemon/control/report.h"
#include "daemon/core/fairness/user.h"

json_object *event_line(const struct core *core, const char *type, const struct event_head *head,
			const struct view *view)
{
	json_object *event = json_object_new_object();

	json_add_text(event, "type", type);
	json_add_id(event, "instance", &core->instance);
	json_add_number(event, "seq", head->seq);
	json_add_time(event, "time", &head->date);
	json_add_text(event, "connection", view ? id_format(&view->end.id).text : NULL);
	json_add_number_if(event, "generation", view, view ? view->generation : 0);
	return event;
}

struct event_text event_describe_connection(const struct event_head *head, const struct view *view)
{
	struct event_text out = { "" };

	TEXT_APPEND(out.text, "%.8s ", id_format(&view->end.id).text);
	if (view->mode == MODE_ADOPTED)
		TEXT_APPEND(out.text, "with %s, adopted from pid %u", view->host, view->pid);
	else
		TEXT_APPEND(out.text, "%s %s port %u",
			    view->end.role == ROLE_DIALLER ? "to" : "from", view->host, view->port);
	if (view->generation)
		TEXT_APPEND(out.text, ", generation %u", view->generation);
	if (head->type == NOTICE_CONNECTION_UP)
		TEXT_APPEND(out.text, ": QP %u on %s, MTU %u, after %lld ms", view->qpn,
			    view->binding.device, view->binding.mtu,
			    (long long)(view->outage / MSEC));
	if (head->fault.reason)
		TEXT_APPEND(out.text, ": %s", fault_explain(&head->fault).text);
	return out;
}

json_object *event_of_connection(const struct core *core, const struct event_head *head,
				 const struct view *view)
{
	json_object *event = event_line(core, event_kinds[head->type].name, head, view);

	view_add_identity(event, view);
	json_add_text(event, "device", view->binding.device);
	if (head->type == NOTICE_CONNECTION_UP) {
		json_add_number(event, "mtu", view->binding.mtu);
		json_add_number(event, "qpn", view->qpn);
		json_add_number(event, "sq_psn", view->sq_psn);
		json_add_text(event, "handshake", report_method(view->binding.method));
		json_add_number(event, "after_ms", view->outage / MSEC);
	} else if (head->type == NOTICE_CONNECTION_CLOSED) {
		json_add_text(event, "outcome", ending_outcome_name(view->outcome));
	}
	json_add_fault(event, "error", &head->fault);
	json_add_text(event, "message", event_describe_connection(head, view).text);
	return event;
}

struct event_text event_describe_notice(const struct notice *notice)
{
	const struct path *path = notice->path;
	struct event_text out = { "" };

	if (path)
		TEXT_APPEND(out.text, "%s %s %s %s (%s)", path->rail.device,
			    address_format(&path->local).text, path->dialled ? "to" : "from",
			    address_format(&path->remote).text, path->peer->name);
	else if (notice->host)
		TEXT_APPEND(out.text, "%s", notice->host);
	else if (notice->user)
		TEXT_APPEND(out.text, "uid %u%s%s", notice->user->uid,
			    notice->peer ? ", dialled by " : "",
			    notice->peer ? notice->peer->name : "");
	else if (notice->rail)
		TEXT_APPEND(out.text, "%s %s on %s, GID index %u", notice->rail->device,
			    address_format(&notice->rail->address).text, notice->rail->interface,
			    notice->rail->gid_index);
	else
		TEXT_APPEND(out.text, "%s", notice->device ? notice->device : notice->peer->name);
	if (path && path->state == PATH_UP)
		TEXT_APPEND(out.text, ": MTU %u, %s handshake", path->mtu,
			    report_method(path->method));
	if (notice->fault.reason)
		TEXT_APPEND(out.text, ": %s", fault_explain(&notice->fault).text);
	if (notice->evidence)
		TEXT_APPEND(out.text, "; %s", notice->evidence);
	return out;
}

json_object *event_of_notice(const struct core *core, const struct event_head *head,
			     const struct notice *notice)
{
	json_object *event = event_line(core, event_kinds[head->type].name, head, NULL);

	if (notice->path) {
		report_path_ends(event, notice->path);
	} else if (notice->rail) {
		json_add_text(event, "device", notice->rail->device);
		json_add_address(event, "local_address", &notice->rail->address);
		json_add_number(event, "gid_index", notice->rail->gid_index);
	} else if (notice->host) {
		json_add_text(event, "host", notice->host);
	} else if (notice->user) {
		json_add_number(event, "uid", notice->user->uid);
		json_add_text(event, "peer_name", notice->peer ? notice->peer->name : NULL);
	} else if (notice->device) {
		json_add_text(event, "device", notice->device);
	} else {
		json_add_text(event, "peer_name", notice->peer->name);
	}
	if (notice->evidence)
		json_add_text(event, "evidence", notice->evidence);
	json_add_fault(event, "error", &notice->fault);
	json_add_text(event, "message", event_describe_notice(notice).text);
	return event;
}
