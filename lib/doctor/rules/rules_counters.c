/*
 * Rules on port counters. A total does not say when it grew: the fault may have been fixed months
 * ago, or a peer may have rebooted. Totals are therefore info, and only a counter that rises during
 * the check can give a warning.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/doctor/facts/counters.h"
#include "lib/doctor/rules/rules.h"

#define NEVER_WARN UINT64_MAX

static const struct counter_rule {
	enum cause cause;
	uint64_t total_to_report, rise_to_warn;
	const char *meaning, *advice;
} counter_rules[COUNTER_UNKNOWN] = {
	[COUNTER_TIMEOUT] = { CAUSE_PACKET_LOSS, 100, 10, "requests went unanswered",
			      "Check that the peers are up. " LOSS_ADVICE },
	[COUNTER_SEQUENCE] = { CAUSE_PACKET_LOSS, 100, 10, "packets were lost or reordered",
			       LOSS_ADVICE },
	[COUNTER_DAMAGE] = { CAUSE_PACKET_LOSS, 100, 1, "packets arrived damaged",
			     "Clean, reseat or replace the cable and its transceivers." },
	[COUNTER_NOT_READY] = { CAUSE_RECEIVER_NOT_READY, 100, NEVER_WARN,
				"messages found no receive posted",
				"The receiving program must post receives sooner, or keep more posted." },
	[COUNTER_CONGESTION] = { CAUSE_PACKET_LOSS, UINT64_MAX, NEVER_WARN,
				 "ECN is slowing senders down",
				 "This is congestion control at work. If transfers are too slow, look "
				 "for an overloaded link." },
	[COUNTER_NOT_SENT] = { CAUSE_TRANSMIT_DROP, 1, 1,
			       "the host dropped outgoing packets, which fails their QPs",
			       NOT_SENT_ADVICE },
	/* Bringing an interface up and configuring it can count once or twice. */
	[COUNTER_LINK_DOWN] = { CAUSE_LINK_FLAPPING, 5, 1, "the link went down",
				"Unless someone set it down, reseat or replace the cable or the "
				"transceiver." },
};

static void discount_slow_receivers(const struct fact_port *port, uint64_t *total, uint64_t *rise)
{
	for (size_t i = 0; i < port->counter_count; i++) {
		if (counter_kind_of(port->counters[i].name) != COUNTER_NOT_READY)
			continue;
		*total = sequence_errors_of_loss(*total, port->counters[i].total);
		*rise = sequence_errors_of_loss(*rise, port->counters[i].rise);
	}
}

static void check_kind(const struct host_view *host, const struct fact_port *port,
		       enum counter_kind kind, struct findings *findings)
{
	const struct counter_rule *rule = &counter_rules[kind];
	/*
	 * A failing probe raises these counters itself. Timed transfers are judged in
	 * rules_transfers.c.
	 */
	bool ours = host->probed && (kind == COUNTER_TIMEOUT || kind == COUNTER_SEQUENCE ||
				     kind == COUNTER_NOT_SENT);
	uint64_t total = 0, rise = 0, seconds = host->facts->uptime_s;
	char list[400] = "", span[64];

	for (size_t i = 0; i < port->counter_count; i++) {
		struct fact_counter counter = port->counters[i];
		size_t used = strlen(list);

		if (ours) {
			counter.total -= MIN(counter.rise, counter.total);
			counter.rise = 0;
		}
		if (counter_kind_of(counter.name) != kind || !counter.total)
			continue;
		total = MAX(total, counter.total);
		rise = MAX(rise, counter.rise);
		snprintf(list + used, sizeof(list) - used,
			 counter.rise ? "%s%s %" PRIu64 " (+%" PRIu64 ")" : "%s%s %" PRIu64,
			 used ? ", " : "", counter.name, counter.total, counter.rise);
	}
	if (kind == COUNTER_SEQUENCE)
		discount_slow_receivers(port, &total, &rise);
	if (rise)
		snprintf(span, sizeof(span), "rising within %u ms", host->facts->watched_ms);
	else if (total >= rule->total_to_report)
		snprintf(span, sizeof(span), "at some time in %" PRIu64 " %s of uptime",
			 seconds < 7200 ? MAX(seconds / 60, 1) : seconds / 3600,
			 seconds < 7200 ? "min" : "h");
	else
		return;
	findings_add(findings,
		     finding_new(rule->cause,
				 rise >= rule->rise_to_warn ? SEVERITY_WARNING : SEVERITY_INFO,
				 host->label, "on %s %s: %s, %s", port_name(port).text,
				 rule->meaning, list, span),
		     rule->advice);
}

void check_counters(const struct host_view *host, struct findings *findings)
{
	for (size_t i = 0; i < host->facts->port_count; i++)
		for (int kind = 0; kind < COUNTER_UNKNOWN; kind++)
			if (port_can_be_opened(&host->facts->ports[i]))
				check_kind(host, &host->facts->ports[i], kind, findings);
}
