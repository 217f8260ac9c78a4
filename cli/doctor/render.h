/*
 * doctor's output. A diagnosis is first turned into the JSON that docs/doctor.md describes. The
 * text is then printed from that JSON, so the two forms cannot disagree.
 */
#pragma once

#include "lib/doctor/rules/diagnosis.h"

/* Exits if memory runs out. */
json_object *diagnosis_to_json(const struct diagnosis *diagnosis);
void diagnosis_print(json_object *document);

/* Appends an object to that document's "findings", and returns it. */
json_object *finding_to_json(json_object *list, const struct finding *finding);
void findings_print(json_object *document);

/* The "probes" list of that document: an object for each direction of each pair of addresses. */
void probes_to_json(json_object *list, const struct diagnosis *diagnosis);
void probes_print(json_object *list);

/* Its "settings" list, with an object for each host, and the settings of one end of a path. */
void settings_to_json(json_object *list, const struct diagnosis *diagnosis);
void settings_of_end_to_json(json_object *end, const struct pairing *pairing, int side);
