/* The report of rdmactl devices --test. It holds no address, GUID or host name. */
#pragma once

#include "cli/output.h"

/* report_json.c. Tests the device with that name, or every device for NULL. */
json_object *selftest_report(const char *device);
/* report_text.c */
void selftest_print(json_object *report);
