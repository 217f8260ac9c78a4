/* Prints the self-test's report as text, from its JSON. */
#include <stdio.h>
#include <string.h>

#include "cli/selftest/report.h"

static bool contradicts_library(json_object *check)
{
	return get_is(check, "relied_on", "true") && get_is(check, "answer", "no");
}

static void print_check(json_object *check)
{
	bool wrong = contradicts_library(check);

	print_toned(wrong				 ? TONE_BAD
		    : get_is(check, "answer", "unknown") ? TONE_UNSURE
							 : TONE_PLAIN,
		    "  %-8s", get_text(check, "answer").text);
	printf("%s%s\n", get_text(check, "text").text,
	       wrong ? " (the library relies on this)" : "");
}

static void print_advice(json_object *device)
{
	bool of_psn = false;

	get_each(check, device, "checks")
		of_psn |= contradicts_library(check) &&
			  (strstr(get_text(check, "id").text, "rq_psn") ||
			   get_is(check, "id", "in_order"));
	if (of_psn)
		puts("  Set force_fallback = yes in rdmad.conf: the exact guarantee does not hold here.");
	puts("  Please send this report to rdmad's developers.");
}

static void print_results(json_object *device)
{
	json_object *timeout = get(device, "timeout");

	printf("  Vendor %s, part %s, firmware %s; port %s, %s; atomics %s, ECE %s\n",
	       get_text(device, "vendor_id").text, get_text(device, "part_id").text,
	       get_text(device, "firmware").text, get_text(device, "port").text,
	       get_text(device, "link_layer").text,
	       get_is(device, "atomics", "true") ? "yes" : "no",
	       get_is(device, "ece", "true") ? "yes" : "no");
	get_each(check, device, "checks")
		print_check(check);
	printf("  %s of %s cuts under load fell in the middle of the stream.\n",
	       get_text(device, "cuts_mid_stream").text, get_text(device, "cuts").text);
	printf("  Retries that should last %s lasted %s. Asynchronous event: %s.\n",
	       get_duration(timeout, "nominal_us", 1).text,
	       get_duration(timeout, "measured_us", 1).text,
	       get(timeout, "event") ? get_text(timeout, "event").text : "none");
	printf("  Managed connections can get the guarantee \"%s\".\n",
	       get_text(device, "guarantee").text);
	if (get_is(device, "result", "failed"))
		print_advice(device);
}

void selftest_print(json_object *report)
{
	printf("Self-test of rdmad %s on Linux %s, %s\n", get_text(report, "version").text,
	       get_text(report, "kernel").text, get_text(report, "machine").text);
	if (!count_of(get(report, "devices")))
		puts("No RDMA device. rdmactl doctor can say why.");
	get_each(device, report, "devices") {
		enum tone tone = get_is(device, "result", "passed")    ? TONE_GOOD
				 : get_is(device, "result", "skipped") ? TONE_UNSURE
								       : TONE_BAD;

		printf("\n%s: ", get_text(device, "name").text);
		print_toned(tone, "%s", get_text(device, "result").text);
		putchar('\n');
		if (get(device, "checks"))
			print_results(device);
		else
			printf("  Not tested: %s.\n", get_text(device, "reason").text);
	}
}
