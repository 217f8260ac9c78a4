#include "cli/doctor/visit.h"

#include "cli/control.h"
#include "lib/doctor/probe/examine.h"

static int ask_daemon(const char *host, struct examination *examination, struct facts **peer)
{
	json_object *request = request_new("examine"), *reply;
	struct facts_error error;
	int status;

	json_add_text(request, "host", host);
	status = control_ask(request, EXAMINE_TIME_MAX / SECOND + REPLY_TIMEOUT_S, &reply);
	if (status == EXIT_FINE && examination_from_json(examination, peer, reply, &error))
		status = complain(EXIT_NOT_FINE, "cannot use rdmad's reply: %s", error.text);
	json_object_put(reply);
	return status;
}

int visit(const char *host, const struct facts *own, struct examination *examination,
	  struct facts **peer)
{
	const struct examine_request request = { .hosts = { host }, .host_count = 1 };
	int status = EXIT_FINE;

	if (control_daemon_listens())
		status = ask_daemon(host, examination, peer);
	else
		examine_ask(&request, own, examination, peer);
	if (status == EXIT_FINE && examination->contact == CONTACT_UNKNOWN_HOST)
		return complain(EXIT_NOT_FINE, "cannot find %s: %s", host, examination->problem);
	return status;
}
