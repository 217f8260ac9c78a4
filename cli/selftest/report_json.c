/* Runs the checks on each device, and compares the answers with what the library assumes. */
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "cli/selftest/checks.h"
#include "cli/selftest/report.h"
#include "lib/base/system.h"
#include "lib/verbs/own_address.h"

#define PATIENCE (2 * SECOND)

/* On which devices the library relies on a yes. */
enum reliance {
	NEVER_RELIED_ON,
	IF_EXACT,
	IF_VENDOR_NAMES_SENDS,
	UNLESS_VENDOR_LOSES_FLUSHES,
	ALWAYS_RELIED_ON,
};

/* clang-format off */
static const struct {
	const char *id, *text;
	enum reliance reliance;
} meanings[CHECK_COUNT] = {
	[CHECK_PSN_WRITES] = { "rq_psn_writes", "rq_psn is exact after WRITEs", IF_EXACT },
	[CHECK_PSN_READ] = { "rq_psn_read", "rq_psn is exact after a READ", IF_EXACT },
	[CHECK_PSN_ATOMIC] = { "rq_psn_atomic", "rq_psn is exact after an atomic", IF_EXACT },
	[CHECK_PSN_REFUSED_SEND] = { "rq_psn_rnr", "rq_psn is exact after a SEND that found no receive", IF_EXACT },
	[CHECK_PSN_UNDER_LOAD] = { "rq_psn_load", "rq_psn is exact after a cut under load", IF_EXACT },
	[CHECK_IN_ORDER] = { "in_order", "packets are placed in order", IF_EXACT },
	[CHECK_MARKERS] = { "drains", "requests posted after a move to ERR are flushed", ALWAYS_RELIED_ON },
	[CHECK_UNFINISHED_FLUSHED] = { "flushes_unfinished", "an unfinished unsignalled send is flushed", ALWAYS_RELIED_ON },
	[CHECK_FINISHED_KEPT] = { "keeps_finished", "a finished unsignalled send is not flushed", IF_VENDOR_NAMES_SENDS },
	[CHECK_ERROR_NAMED] = { "names_failed_send", "an error is reported for the send that caused it", IF_VENDOR_NAMES_SENDS },
	[CHECK_LATE_POST_FLUSHED] = { "flushes_late_post", "a send posted just after a failure is flushed", UNLESS_VENDOR_LOSES_FLUSHES },
	[CHECK_TIMEOUT_REPORTED] = { "reports_timeout", "a send that gets no answer fails with RETRY_EXC", ALWAYS_RELIED_ON },
	[CHECK_EMPTY_WRITE] = { "empty_write", "an empty WRITE passes", NEVER_RELIED_ON },
	[CHECK_RECEIVE_KEY] = { "checks_receive_key", "the lkey of a small receive is checked", NEVER_RELIED_ON },
};
/* clang-format on */

static bool is_relied_on(enum reliance reliance, uint32_t vendor_id, enum verdict verdict)
{
	switch (reliance) {
	case IF_EXACT:
		return verdict == VERDICT_EXACT;
	case IF_VENDOR_NAMES_SENDS:
		return vendor_names_failed_send(vendor_id);
	case UNLESS_VENDOR_LOSES_FLUSHES:
		return !vendor_loses_flushes(vendor_id);
	default:
		return reliance == ALWAYS_RELIED_ON;
	}
}

/* Returns whether no answer contradicts the library. */
static bool add_checks(json_object *entry, uint32_t vendor_id, const struct check_results *results)
{
	static const char *const answers[] = { "unknown", "yes", "no" };
	json_object *checks = json_add_array(entry, "checks");
	bool fine = true;

	for (int i = 0; i < CHECK_COUNT; i++) {
		bool relied_on = is_relied_on(meanings[i].reliance, vendor_id, results->verdict);
		json_object *check = json_add_object(checks, NULL);

		json_add_text(check, "id", meanings[i].id);
		json_add_text(check, "text", meanings[i].text);
		json_add_text(check, "answer", answers[results->answers[i]]);
		json_add_bool(check, "relied_on", relied_on);
		fine &= !relied_on || results->answers[i] != ANSWER_NO;
	}
	return fine;
}

static void add_results(json_object *entry, uint32_t vendor_id, const struct check_results *results)
{
	bool fine = add_checks(entry, vendor_id, results);
	json_object *timeout = json_add_object(entry, "timeout");

	json_add_number(timeout, "nominal_us",
			(LOOPBACK_RETRIES + 1) * (4096LL << LOOPBACK_ACK_TIMEOUT) / 1000);
	json_add_number_if(timeout, "measured_us", results->timeout, results->timeout);
	json_add_text(timeout, "event", results->timeout_event);
	json_add_number(entry, "cuts", LOADED_CUTS);
	json_add_number(entry, "cuts_mid_stream", results->cuts_mid_stream);
	json_add_bool(entry, "ece", results->ece);
	json_add_text(entry, "guarantee", results->verdict == VERDICT_EXACT ? "exact" : "messages");
	json_add_text(entry, "result", fine ? "passed" : "failed");
}

static void add_outcome(json_object *entry, const char *result, const char *why)
{
	json_add_text(entry, "result", result);
	json_add_text(entry, "reason", why);
}

static void add_error(json_object *entry, const char *action, int error)
{
	bool memlock = error == -ENOMEM || error == -EPERM;

	add_outcome(entry, "error",
		    words_of("cannot %s: %s%s", action, strerror(-error),
			     memlock ? "; check the memlock limit (ulimit -l)" : "")
			    .text);
}

static void add_cleaned(json_object *parent, const char *key, const char *text)
{
	char clean[128];

	TEXT_COPY(clean, text);
	text_make_printable(clean);
	json_add_text(parent, key, clean);
}

/* On RoCE, the first v2 GID that is not link-local. Returns -1 if there is none. */
static int choose_gid(struct ibv_context *context, uint8_t port, const struct ibv_port_attr *attr)
{
	struct ibv_gid_entry entry;

	if (attr->link_layer != IBV_LINK_LAYER_ETHERNET)
		return 0;
	for (int index = 0; index < MIN(attr->gid_tbl_len, UINT8_MAX + 1); index++)
		if (!ibv_query_gid_ex(context, port, index, &entry, 0) &&
		    entry.gid_type == IBV_GID_TYPE_ROCE_V2 &&
		    !(entry.gid.raw[0] == 0xfe && (entry.gid.raw[1] & 0xc0) == 0x80))
			return index;
	return -1;
}

static bool choose_port(json_object *entry, struct ibv_context *context, uint8_t ports,
			struct ah_attr *self)
{
	for (unsigned int port = 1; port <= ports; port++) {
		struct ibv_port_attr attr;
		int gid_index;

		if (ibv_query_port(context, port, &attr) || attr.state != IBV_PORT_ACTIVE)
			continue;
		gid_index = choose_gid(context, port, &attr);
		if (gid_index < 0 || port_own_address(context, port, gid_index, self))
			continue;
		json_add_number(entry, "port", port);
		json_add_text(entry, "link_layer",
			      attr.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet"
									 : "InfiniBand");
		json_add_bool(entry, "grh", self->is_global);
		json_add_number(entry, "pkey_index", self->pkey_index);
		return true;
	}
	return false;
}

static void sleep_for(usec_t duration)
{
	usleep(duration);
}

static void test_context(json_object *entry, struct ibv_context *context)
{
	struct scratch_pd pd = { 0 };
	struct loopback_port port = { .pd = &pd, .pause = sleep_for, .patience = PATIENCE };
	struct check_results results;
	struct ibv_device_attr attr;
	int error = -ibv_query_device(context, &attr);

	if (error) {
		add_error(entry, "query the device", error);
		return;
	}
	json_add_text(entry, "vendor_id", words_of("0x%04x", attr.vendor_id).text);
	json_add_number(entry, "part_id", attr.vendor_part_id);
	add_cleaned(entry, "firmware", attr.fw_ver);
	json_add_bool(entry, "atomics", attr.atomic_cap != IBV_ATOMIC_NONE);
	if (!choose_port(entry, context, attr.phys_port_cnt, &port.self)) {
		add_outcome(entry, "skipped", "it has no active port with an address");
		return;
	}
	error = system_nonblocking(context->async_fd);
	if (!error)
		error = scratch_pd_open(&pd, context);
	if (!error)
		error = checks_run(&port, &results);
	if (error)
		add_error(entry, "send between two QPs of the port", error);
	else
		add_results(entry, attr.vendor_id, &results);
	scratch_pd_close(&pd);
}

static void test_device(json_object *entry, struct ibv_device *device)
{
	struct ibv_context *context;

	add_cleaned(entry, "name", ibv_get_device_name(device));
	if (device->transport_type != IBV_TRANSPORT_IB) {
		add_outcome(entry, "skipped", "only InfiniBand and RoCE are supported");
		return;
	}
	context = ibv_open_device(device);
	if (!context) {
		add_error(entry, "open the device", verbs_errno());
		return;
	}
	test_context(entry, context);
	ibv_close_device(context);
}

json_object *selftest_report(const char *device)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	json_object *report = json_object_new_object(), *devices;
	struct utsname system = { 0 };

	uname(&system);
	json_add_text(report, "version", RDMAD_VERSION);
	add_cleaned(report, "kernel", system.release);
	add_cleaned(report, "machine", system.machine);
	devices = json_add_array(report, "devices");
	for (size_t i = 0; list && list[i]; i++)
		if (!device || !strcmp(device, ibv_get_device_name(list[i])))
			test_device(json_add_object(devices, NULL), list[i]);
	if (list)
		ibv_free_device_list(list);
	report = json_finish(report);
	require_memory(report);
	return report;
}
