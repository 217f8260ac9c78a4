/*
 * The rule on packet loss that RC repairs. The counters show the loss, and the timed WRITEs show
 * what it costs.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "lib/doctor/rules/rules.h"

#define SLOWDOWN_TO_REPORT 1.2

static struct short_text describe_rises(const struct rises *rises)
{
	struct short_text list = { "" };

	for (size_t i = 0; i < rises->rise_count; i++) {
		size_t used = strlen(list.text);

		snprintf(list.text + used, sizeof(list.text) - used, "%s%s +%" PRIu64,
			 used ? ", " : "", rises->counters[i].name, rises->counters[i].rise);
	}
	return rises->rise_count ? list : (struct short_text){ "nothing" };
}

static struct short_text describe_rate(const struct transfer *transfer)
{
	double slowdown = transfer_slowdown(transfer);
	struct short_text cost;
	int used = snprintf(cost.text, sizeof(cost.text), "%s%.1f MB/s",
			    transfer->bytes ? "" : "under ",
			    (double)MAX(transfer->bytes, TRANSFER_LARGE_SIZE) / transfer->us);

	if (slowdown >= SLOWDOWN_TO_REPORT)
		snprintf(cost.text + used, sizeof(cost.text) - used,
			 ", %.1f times slower than the quickest short one (%.1f MB/s)", slowdown,
			 (double)TRANSFER_SHORT_SIZE / transfer->short_us);
	return cost;
}

void check_transfers(const struct pairing *pairing, struct findings *findings)
{
	for (int side = 0; side < 2; side++) {
		const struct transfer *transfer = &pairing->result->directions[side].transfer;

		if (transfer_lost_packets(transfer))
			findings_add(
				findings,
				finding_new(
					CAUSE_PACKET_LOSS, SEVERITY_WARNING,
					pairing->hosts[side]->label,
					"packets from %s to %s are lost: large WRITEs ran at %s; "
					"in %u ms the sender counted %s, and the receiver %s",
					pairing_name(pairing, side).text,
					pairing_name(pairing, !side).text,
					describe_rate(transfer).text, transfer->us / 1000,
					describe_rises(&transfer->sender).text,
					describe_rises(&transfer->receiver).text),
				"Look for a bad cable or an overloaded link on the way. " LOSS_ADVICE);
	}
}
