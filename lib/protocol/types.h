/*
 * The types that the broker protocol, the peer protocol and the state file share.
 *
 * Everything here is sent on the wire, unless its comment says otherwise. The enums' values are
 * sent as one byte, so only append to them. The structs are encoded field by field in types.c. They
 * sit in the middle of messages, so their encoding can never change, not even by a new last field.
 */
#pragma once

#include "lib/protocol/address.h"
#include "lib/protocol/codec.h"
#include "lib/protocol/fault.h"

#define DEVICE_NAME_SIZE 64
#define NODE_NAME_SIZE 65
#define HOST_NAME_SIZE 256
#define PRIVATE_DATA_MAX 196
/* The private data that the RDMA CM carries. An accept holds PRIVATE_DATA_MAX. */
#define PLAIN_CONNECT_DATA_MAX 56
#define PLAIN_REJECT_DATA_MAX 148
#define MTU_MIN 256
#define MTU_MAX 4096
#define LMC_MAX 7
#define PSN_MASK 0xffffff

/* The large probe is this many packets of the full MTU: a first, a middle and a last. */
#define PROBE_PACKETS 3
#define PROBE_SMALL_SIZE 8

struct id {
	uint8_t bytes[16];
};

/* Not sent: an id in hexadecimal, for display. */
struct id_text {
	char text[33];
};

enum role {
	ROLE_DIALLER,
	ROLE_ACCEPTOR,
};

/* One end of a connection. Both ends may be on one host, so the id alone is not enough. */
struct end {
	struct id id;
	uint8_t role;
};

enum mode {
	MODE_RAW,
	MODE_MANAGED,
	MODE_ADOPTED, /* managed, with a first QP that the program connected by itself */
	MODE_COUNT,
};

/* How a handshake exchanges the QPs' attributes. */
enum method {
	METHOD_CM,     /* through the RDMA CM, to another daemon */
	METHOD_DIRECT, /* over the peer socket */
	METHOD_PLAIN,  /* through the RDMA CM, to a program with no daemon */
};

struct private_data {
	uint8_t size;
	uint8_t bytes[PRIVATE_DATA_MAX];
};

/* What one end of a managed connection had received when a generation ended. */
struct rx_state {
	uint32_t attempt;  /* the attempt that created the generation; 0 if there was none */
	uint64_t receives; /* completed, over all generations */
	uint32_t rq_psn;
	bool drained; /* no completion can be missing from the count */
	/* rq_psn says exactly which packets were executed. */
	bool psn_trusted;
};

enum adopted_keys {
	PEER_AT_HOME, /* its rkeys are the program's own */
	PEER_AWAY,    /* it is on another device, and must be asked for each rkey */
	/* The same, and atomics there would not be atomic with those on the program's own device.
	 */
	PEER_AWAY_WITHOUT_ATOMICS,
};

/* What the other end must know about a QP. */
struct qp_info {
	uint32_t qpn;
	uint8_t reads; /* outstanding READs and atomics, in either direction */
	bool srq;
	uint64_t scratch; /* the address that probes are written to; 0 if it takes none */
	uint32_t scratch_rkey;
	uint32_t ece_vendor, ece_options; /* vendor 0: no ECE */
	/* For managed mode. */
	/* The address of the key table, which the peer READs. If adopted, an enum adopted_keys. */
	uint64_t keys;
	uint32_t keys_rkey;
	bool exact; /* its rq_psn can be trusted after a failure */
	struct rx_state rx_state;
};

/* The fields of struct ibv_ah_attr, and the partition key's index. */
struct ah_attr {
	struct address dgid;
	uint32_t flow_label;
	uint16_t dlid, pkey_index;
	uint8_t sgid_index, hop_limit, traffic_class, sl, src_path_bits, static_rate, port;
	bool is_global;
};

/* Everything that takes a QP from INIT to RTS. */
struct qp_setup {
	struct ah_attr ah_attr;
	struct qp_info remote;
	uint32_t sq_psn, rq_psn;
	uint16_t mtu;
	uint8_t ack_timeout, retry_count, rnr_retry, rnr_timer;
	uint8_t cm_ack_timeout; /* not sent: what the CM would give the QP; 0 without the CM */
};

/* Where a connection runs. The library keeps it, to hand to the next daemon after a restart. */
struct binding {
	struct id boot; /* the peer's; zero until the peer is found */
	char node[NODE_NAME_SIZE];
	struct address named;  /* the address that the dialler found the peer at */
	struct address routed; /* the source that the kernel chose for that address */
	struct address local, remote;
	char device[DEVICE_NAME_SIZE], peer_device[DEVICE_NAME_SIZE];
	uint64_t stamp; /* of the local rail */
	uint16_t mtu;
	uint8_t method, mode;
	bool peer_moves; /* the peer lets it change devices there */
	bool exact;	 /* both ends of the latest generation can resume by PSN */
};

/* A QP that a program has connected by itself. The claim of its other end has the pairs swapped. */
struct qp_claim {
	struct address local, remote; /* GIDs */
	uint32_t qpn, remote_qpn;
	uint16_t mtu;
	/*
	 * On InfiniBand the library gives the P_Key, and either the DLID or, if the QP has a GRH,
	 * the remote GID. Its daemon fills in both GIDs, and the LID and LMC of its own port.
	 */
	bool infiniband;
	uint16_t pkey, dlid, lid;
	uint8_t lmc;
};

/* The steps by which one end of an adopted connection learns an rkey of the other's new device. */
enum key_step {
	KEY_ASKED,
	KEY_FOUND,
	KEY_UNKNOWN,
};

struct key_query {
	uint8_t step;
	uint32_t key, real; /* as the program knows it; with KEY_FOUND, as the new device does */
};

bool id_is_set(const struct id *id);
bool id_equal(const struct id *a, const struct id *b);
struct id_text id_format(const struct id *id);
struct end end_opposite(struct end end);
bool mtu_is_valid(unsigned int mtu);
/* A port has 2^LMC LIDs. */
bool lids_share_port(uint16_t a, uint16_t b, uint8_t lmc);
/* Whatever the membership. */
bool pkeys_share_partition(uint16_t a, uint16_t b);

void codec_id(struct codec *codec, struct id *id);
void codec_end(struct codec *codec, struct end *end);
void codec_address(struct codec *codec, struct address *address);
void codec_private_data(struct codec *codec, struct private_data *data);
void codec_rx_state(struct codec *codec, struct rx_state *rx_state);
void codec_qp_info(struct codec *codec, struct qp_info *info);
void codec_qp_setup(struct codec *codec, struct qp_setup *setup);
void codec_binding(struct codec *codec, struct binding *binding);
void codec_qp_claim(struct codec *codec, struct qp_claim *claim);
void codec_key_query(struct codec *codec, struct key_query *query);
