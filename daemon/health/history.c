/* Matches each scan's ports with their records, and updates the records. See history.h. */
#include "daemon/health/history.h"

#include <string.h>

/* An interface goes down at most this long before a scan finds it in another namespace. */
#define MOVE_TIME (5 * SECOND)

/* The ways to recognise a port, the surest first. */
enum likeness {
	SAME_DEVICE_ID,
	SAME_GUID_AND_NAME,
	SAME_GUID,
	SAME_NAME,
	LIKENESS_COUNT,
};

bool port_sample_works(const struct port_sample *sample)
{
	return sample->port.up && (sample->port.infiniband || sample->addressed);
}

static bool is_like(const struct port_record *record, const struct port_sample *sample,
		    enum likeness likeness)
{
	bool same_guid = record->guid && record->guid == sample->guid;

	if (record->number != sample->port.number)
		return false;
	if (likeness == SAME_DEVICE_ID)
		return record->device_id && record->device_id == sample->port.device_id;
	if (likeness != SAME_NAME && !same_guid)
		return false;
	return likeness == SAME_GUID || !strcmp(record->device, sample->port.device);
}

static void match(struct port_history *history, struct port_sample *sample, enum likeness likeness)
{
	for (unsigned int i = 0; !sample->record && i < history->count; i++) {
		struct port_record *record = &history->records[i];

		if (!record->present && is_like(record, sample, likeness)) {
			record->present = true;
			sample->record = record;
		}
	}
}

bool port_record_went_down(struct port_record *record, usec_t now)
{
	if (!record->up)
		return false;
	record->up = false;
	memmove(record->link_downs + 1, record->link_downs, (FLAPS_MAX - 1) * sizeof(usec_t));
	record->link_downs[0] = now;
	return true;
}

unsigned int port_record_count_downs(const struct port_record *record, usec_t since)
{
	unsigned int count = 0;

	while (count < FLAPS_MAX && record->link_downs[count] > MAX(since, 0))
		count++;
	return count;
}

/* The kernel sets an interface down to move it, in either direction. Neither is a flap. */
static bool excuse_move(struct port_record *record, usec_t now)
{
	record->up = false;
	if (!port_record_count_downs(record, now - MOVE_TIME))
		return false;
	memmove(record->link_downs, record->link_downs + 1, (FLAPS_MAX - 1) * sizeof(usec_t));
	record->link_downs[FLAPS_MAX - 1] = 0;
	return true;
}

static bool update(struct port_record *record, const struct port_sample *sample, usec_t now)
{
	uint32_t speed = port_sample_works(sample) ? sample->port.speed : 0;
	bool changed = strcmp(record->device, sample->port.device) != 0 ||
		       record->guid != sample->guid || speed > record->best_speed ||
		       (sample->addressed && !record->had_address);

	TEXT_COPY(record->device, sample->port.device);
	record->guid = sample->guid;
	record->device_id = sample->port.device_id;
	record->best_speed = MAX(record->best_speed, speed);
	record->had_address |= sample->addressed;
	if (sample->elsewhere)
		changed |= excuse_move(record, now);
	else if (sample->port.up)
		record->up = true;
	else
		changed |= port_record_went_down(record, now);
	return changed;
}

bool history_observe(struct port_history *history, struct port_sample *samples, unsigned int count,
		     usec_t now)
{
	bool changed = false;

	for (unsigned int i = 0; i < history->count; i++)
		history->records[i].present = false;
	for (unsigned int i = 0; i < count; i++)
		samples[i].record = NULL;
	for (enum likeness likeness = 0; likeness < LIKENESS_COUNT; likeness++)
		for (unsigned int i = 0; i < count; i++)
			if (!samples[i].transient || likeness != SAME_NAME)
				match(history, &samples[i], likeness);

	for (unsigned int i = 0; i < count; i++) {
		struct port_sample *sample = &samples[i];

		if (!sample->record && !sample->transient && port_sample_works(sample) &&
		    history->count < PORT_RECORDS_MAX) {
			sample->record = &history->records[history->count++];
			*sample->record = (struct port_record){ .number = sample->port.number,
								.present = true };
		}
		if (sample->record)
			changed |= update(sample->record, sample, now);
	}
	for (unsigned int i = 0; i < history->count; i++)
		if (!history->records[i].present)
			changed |= port_record_went_down(&history->records[i], now);
	return changed;
}
