/*
 * Reads port counters from sysfs. No two drivers share a name, so every name is tried on every
 * port.
 */
#include "lib/doctor/facts/counters.h"

#include <fcntl.h>
#include <string.h>

#include "lib/doctor/facts/files.h"
#include "lib/doctor/facts/sources.h"

enum place {
	IN_DRIVER,
	IN_STANDARD,
	IN_INTERFACE,
};

static const struct known {
	const char *name;
	enum counter_kind kind;
	enum place place;
} known[] = {
	{ "carrier_down_count", COUNTER_LINK_DOWN, IN_INTERFACE },
	{ "link_downed", COUNTER_LINK_DOWN, IN_STANDARD },
	{ "symbol_error", COUNTER_DAMAGE, IN_STANDARD },
	{ "port_rcv_errors", COUNTER_DAMAGE, IN_STANDARD },
	{ "link_error_recovery", COUNTER_DAMAGE, IN_STANDARD },
	/* mlx5 */
	{ "local_ack_timeout_err", COUNTER_TIMEOUT, IN_DRIVER },
	{ "req_transport_retries_exceeded", COUNTER_TIMEOUT, IN_DRIVER },
	{ "roce_adp_retrans", COUNTER_TIMEOUT, IN_DRIVER },
	{ "packet_seq_err", COUNTER_SEQUENCE, IN_DRIVER },
	{ "out_of_sequence", COUNTER_SEQUENCE, IN_DRIVER },
	{ "rnr_nak_retry_err", COUNTER_NOT_READY, IN_DRIVER },
	{ "out_of_buffer", COUNTER_NOT_READY, IN_DRIVER },
	{ "np_cnp_sent", COUNTER_CONGESTION, IN_DRIVER },
	{ "rp_cnp_handled", COUNTER_CONGESTION, IN_DRIVER },
	/* mlx4 */
	{ "sq_num_to", COUNTER_TIMEOUT, IN_DRIVER },
	{ "sq_num_tree", COUNTER_TIMEOUT, IN_DRIVER },
	{ "sq_num_oos", COUNTER_SEQUENCE, IN_DRIVER },
	{ "rq_num_oos", COUNTER_SEQUENCE, IN_DRIVER },
	{ "sq_num_rnr", COUNTER_NOT_READY, IN_DRIVER },
	{ "rq_num_rnr", COUNTER_NOT_READY, IN_DRIVER },
	/* bnxt_re */
	{ "to_retransmits", COUNTER_TIMEOUT, IN_DRIVER },
	{ "max_retry_exceeded", COUNTER_TIMEOUT, IN_DRIVER },
	{ "seq_err_naks_rcvd", COUNTER_SEQUENCE, IN_DRIVER },
	{ "oos_drop_count", COUNTER_SEQUENCE, IN_DRIVER },
	{ "rnr_naks_rcvd", COUNTER_NOT_READY, IN_DRIVER },
	{ "tx_cnp_pkts", COUNTER_CONGESTION, IN_DRIVER },
	{ "rx_cnp_pkts", COUNTER_CONGESTION, IN_DRIVER },
	/* irdma */
	{ "cnpSent", COUNTER_CONGESTION, IN_DRIVER },
	{ "cnpHandled", COUNTER_CONGESTION, IN_DRIVER },
	/* rxe */
	{ RETRIES_COUNTER, COUNTER_TIMEOUT, IN_DRIVER },
	{ "retry_exceeded_err", COUNTER_TIMEOUT, IN_DRIVER },
	{ "rcvd_seq_err", COUNTER_SEQUENCE, IN_DRIVER },
	{ "out_of_seq_request", COUNTER_SEQUENCE, IN_DRIVER },
	{ RNR_NAKS_COUNTER, COUNTER_NOT_READY, IN_DRIVER },
	{ "send_rnr_err", COUNTER_NOT_READY, IN_DRIVER },
	{ SEND_ERRORS_COUNTER, COUNTER_NOT_SENT, IN_DRIVER },
};

static const struct known *find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		if (!strcmp(known[i].name, name))
			return &known[i];
	return NULL;
}

enum counter_kind counter_kind_of(const char *name)
{
	const struct known *counter = find(name);

	return counter ? counter->kind : COUNTER_UNKNOWN;
}

/*
 * After an RNR NAK, the packets that follow count as one sequence error. Two are discounted for
 * each NAK, because the two counters cannot be read at the same instant.
 */
uint64_t sequence_errors_of_loss(uint64_t errors, uint64_t not_ready)
{
	return errors / 2 < not_ready ? 0 : errors - 2 * not_ready;
}

static bool read_counter(int class, const struct fact_port *port, const struct known *counter,
			 uint64_t *value)
{
	if (counter->place == IN_INTERFACE)
		return line_number(file_line(class, "net/%s/%s", port->interface, counter->name),
				   value);
	return line_number(
		file_line(class, "infiniband/%s/ports/%u/%s/%s", port->device, port->number,
			  counter->place == IN_DRIVER ? "hw_counters" : "counters", counter->name),
		value);
}

void gather_port_counters(struct fact_port *port, const char *root, bool loss_only)
{
	int class = folder_open(AT_FDCWD, "%s/sys/class", root);

	for (size_t i = 0; i < ARRAY_SIZE(known) && port->counter_count < FACTS_COUNTERS_MAX; i++) {
		struct fact_counter *counter = &port->counters[port->counter_count];
		bool wanted = !loss_only || known[i].kind == COUNTER_SEQUENCE ||
			      known[i].kind == COUNTER_NOT_READY;

		if (!wanted || !read_counter(class, port, &known[i], &counter->total))
			continue;
		TEXT_COPY(counter->name, known[i].name);
		port->counter_count++;
	}
	folder_close(class);
}

void gather_counters(struct facts *facts, const char *root)
{
	for (size_t i = 0; i < facts->port_count; i++)
		gather_port_counters(&facts->ports[i], root, false);
}

void gather_port_counters_again(struct fact_port *port, const char *root)
{
	int class = folder_open(AT_FDCWD, "%s/sys/class", root);

	for (size_t i = 0; i < port->counter_count; i++) {
		struct fact_counter *counter = &port->counters[i];
		const struct known *what = find(counter->name);
		uint64_t now;

		if (!what || !read_counter(class, port, what, &now))
			continue;
		/* A counter that fell was reset, or wrapped. */
		counter->rise = now > counter->total ? now - counter->total : 0;
		counter->total = now;
	}
	folder_close(class);
}

void gather_counters_again(struct facts *facts, const char *root, usec_t watched)
{
	facts->watched_ms = watched / MSEC;
	for (size_t i = 0; i < facts->port_count; i++)
		gather_port_counters_again(&facts->ports[i], root);
}
