/* Built outside the checkout, as C and as C++: dials HOST PORT, and completes one RDMA WRITE. */
#include <rdmaclient.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void must(int result)
{
	if (result >= 0)
		return;
	fprintf(stderr, "%s\n", rdmac_last_error());
	exit(1);
}

#if RDMAC_VERSION_MAJOR == 0 && RDMAC_VERSION_MINOR == 0
#error "the header has no version"
#endif

static const char *outcome(const struct ibv_wc *wc)
{
	switch (RDMAC_WC_STATUS(wc)) {
	case RDMAC_WC_UNKNOWN:
	case RDMAC_WC_RESULT_LOST:
		return rdmac_wc_status_text(wc->status);
	default:
		return ibv_wc_status_str(wc->status);
	}
}

int main(int argc, char **argv)
{
	struct ibv_send_wr wr, *bad;
	struct rdmac_lease *lease;
	struct rdmac_conn *conn;
	struct rdmac *client;
	struct ibv_wc wc;

	if (argc != 3)
		return 2;
	must(rdmac_open(&client));
	must(rdmac_connect(client, argv[1], atoi(argv[2]), NULL, &conn));
	must(rdmac_acquire(conn, 5000, &lease));
	memset(&wr, 0, sizeof(wr));
	wr.opcode = IBV_WR_RDMA_WRITE;
	wr.send_flags = IBV_SEND_SIGNALED;
	must(-ibv_post_send(rdmac_lease_qp(lease), &wr, &bad));
	while (ibv_poll_cq(rdmac_lease_send_cq(lease), 1, &wc) < 1)
		must(rdmac_lease_wait(lease, 5000));
	printf("%s\n", outcome(&wc));
	rdmac_close(client);
	return 0;
}
