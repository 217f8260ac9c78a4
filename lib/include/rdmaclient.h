/*
 * librdmaclient: RDMA RC connections that recover from faults, brokered by rdmad.
 *
 *	rdmac_open(&client);
 *	rdmac_connect(client, "storage-1", 7000, NULL, &conn);
 *	rdmac_acquire(conn, timeout_ms, &lease);
 *	ibv_post_send(rdmac_lease_qp(lease), &wr, &bad);
 *	rdmac_release(lease);
 *
 * A connection outlives its QPs. Each pair of QPs that serves it is called a generation. The end
 * that connects is the dialler, and the other is the acceptor.
 *
 * The example uses raw mode: after a fault, posted work is flushed and the application gets a new
 * QP. In managed mode (RDMAC_OPT_MANAGED) the application posts through the library, which repeats
 * whatever a fault left undone. rdmaclient(7) lists the faults that it cannot hide.
 *
 * Errors. Calls return 0 or a negative errno, and leave their outputs unchanged when they fail.
 * rdmac_last_error() then describes the failure. Functions that free something accept NULL.
 *
 * Timeouts are in milliseconds. 0 does not wait, and gives -EAGAIN where a wait would give
 * -ETIMEDOUT. RDMAC_FOREVER has no limit. Signals do not interrupt a wait. A call is never held up
 * by another thread's memory registration or wait for the network, but it can be while the library
 * creates or destroys a QP.
 *
 * Threads. Any call may be made from any thread at any time, with two exceptions: nothing may be
 * using a handle while it is being freed, and an options object must not be changed while another
 * thread uses it. The library runs one thread of its own for each client, with signals blocked, and
 * starts a second if a device appears or is removed while managed memory is registered. Each
 * lookup of a host name has a thread while it lasts.
 *
 * fork(). In the child, calls on inherited handles fail with -ECHILD or do nothing, without
 * touching the device. The child may open a client of its own.
 *
 * File descriptors belong to the library: poll them for reading, and never read or close them.
 */
#ifndef RDMACLIENT_H
#define RDMACLIENT_H

#include <infiniband/verbs.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of this header. rdmac_version() gives that of the library in use. */
#define RDMAC_VERSION_MAJOR 0
#define RDMAC_VERSION_MINOR 2
#define RDMAC_VERSION_PATCH 0

#define RDMAC_FOREVER (-1)
#define RDMAC_PRIVATE_DATA_MAX 196

struct rdmac;	      /* a client: the session with rdmad, which owns every other handle */
struct rdmac_options; /* settings for a connection, a listener or a group */
struct rdmac_conn;    /* a connection, which outlives its QPs */
struct rdmac_lease;   /* a reference to one generation's QP and CQs */
struct rdmac_listener;
struct rdmac_request; /* an incoming connection request */
struct rdmac_event;
struct rdmac_domain; /* a PD on each device */
struct rdmac_mr;     /* memory that is registered on every device, for managed mode */
struct rdmac_group;  /* CQs, and optionally an SRQ, that many connections share */

/* Describes this thread's last failed call. The text is valid until the thread's next failure. */
const char *rdmac_last_error(void);
const char *rdmac_version(void);

/* ---- Client ---- */

/* Waits up to 5 s for the daemon to answer. -EHOSTDOWN: none is running. */
int rdmac_open(struct rdmac **client);
/* Does not wait, and succeeds with no daemon: connects and listens wait for one to appear. */
int rdmac_open_start(struct rdmac **client);
/*
 * Aborts the open connections and frees every handle of this client, including leases and events.
 * First deregister any memory that you registered with ibv_reg_mr(). Waits up to 1 s for the daemon
 * to read the last messages, and for any registration that the library has begun on a new device.
 */
void rdmac_close(struct rdmac *client);

/* ---- Options. They are copied when used. NULL stands for the defaults. ---- */

/* Each comment begins with the option's default. */
enum rdmac_option {
	RDMAC_OPT_SEND_DEPTH = 1,  /* 128 */
	RDMAC_OPT_RECV_DEPTH = 2,  /* 128; not used with an SRQ */
	RDMAC_OPT_SEND_SGE = 3,	   /* 1 */
	RDMAC_OPT_RECV_SGE = 4,	   /* 1; for a group, that of its SRQ */
	RDMAC_OPT_INLINE_SIZE = 5, /* 0 */
	/*
	 * 16 outstanding READs and atomics. The lowest limit of both ends and both devices applies.
	 */
	RDMAC_OPT_READS = 6,
	RDMAC_OPT_SINGLE_CQ = 7,     /* 0; 1 gives sends and receives the same private CQ */
	RDMAC_OPT_TRAFFIC_CLASS = 8, /* set by rdmad; the dialler's applies both ways */
	RDMAC_OPT_TIMEOUT_MS = 9,    /* 10000, for a connect, accept or listen */
	/* RDMAC_FOREVER; a connection that has been down for this long is closed. */
	RDMAC_OPT_GIVE_UP_MS = 10,
	RDMAC_OPT_LINGER_MS = 11, /* 5000, for posted sends to finish in rdmac_disconnect() */
	/*
	 * 0; with 1, a dialler whose peer has exited or rebooted connects again, for as long as
	 * RDMAC_OPT_GIVE_UP_MS allows. The connection gets a new id, and its RDMAC_EVENT_UP has the
	 * flag RDMAC_EVENT_NEW_PEER. A managed one dials once you have polled the outcome of every
	 * old request, and refuses posts with -ENOTCONN until you have freed that event.
	 */
	RDMAC_OPT_REDIAL = 12,
	RDMAC_OPT_BACKLOG = 13,	  /* 1024 requests that are neither accepted nor rejected */
	RDMAC_OPT_SRQ_DEPTH = 14, /* 0; more makes a group's members share their receives */
	/* As in struct ibv_qp_attr. The daemon chooses unless they are set. */
	RDMAC_OPT_ACK_TIMEOUT = 15, /* 1 to 31 */
	RDMAC_OPT_RETRY_COUNT = 16, /* 0 to 6: some devices take 7 as "for ever" */
	RDMAC_OPT_RNR_RETRY = 17,   /* 0 to 7 */
	RDMAC_OPT_RNR_TIMER = 18,   /* 0 to 31 */
	RDMAC_OPT_MANAGED = 19,	    /* 0; both ends must agree */
	/* 1 if managed, else 0: whether the connection may change devices at this end. */
	RDMAC_OPT_MOVE = 20,
	/* For managed mode. */
	RDMAC_OPT_GUARANTEE = 21,     /* 0, the best available; or an enum rdmac_guarantee */
	RDMAC_OPT_REPEAT_WRITES = 22, /* 0; with 1, a WRITE that is in doubt is sent again */
	RDMAC_OPT_LOSE_RESULTS = 23,  /* 0; with 1, RDMAC_WC_RESULT_LOST does not close it */

	/*
	 * 0; with 1, the peer is an ordinary librdmacm program, and the port is one of the RDMA CM.
	 * Raw mode only. See rdmaclient(7).
	 */
	RDMAC_OPT_PLAIN = 24,

	/*
	 * 0; or the IBV_QP_EX_WITH_* flags of the requests that a raw connection posts with
	 * ibv_wr_*(). Call ibv_qp_to_qp_ex() on each lease's QP: it returns NULL if that device
	 * lacks them. Managed connections ignore this option.
	 */
	RDMAC_OPT_SEND_OPS = 25,
	/*
	 * 0; the completion vector of a group's CQs, or those of a connection that is in no group.
	 * It is taken modulo each device's count.
	 */
	RDMAC_OPT_COMP_VECTOR = 26,

	/*
	 * RDMAC_FOREVER; or 100 and more. The connection closes with -ETIMEDOUT when its peer has
	 * been out of reach for this long, or, if it is managed, when it has sends outstanding and
	 * none has completed for this long.
	 */
	RDMAC_OPT_STALL_MS = 27,
};

enum rdmac_guarantee {
	/*
	 * Each SEND and each WRITE with an immediate arrives once. If a fault leaves it unknown
	 * whether another WRITE or an atomic ran, the connection closes.
	 */
	RDMAC_GUARANTEE_MESSAGES = 1,
	/* After a fault, the library can tell for every request whether it ran. */
	RDMAC_GUARANTEE_EXACT = 2,
};

int rdmac_options_new(struct rdmac_options **options);
void rdmac_options_free(struct rdmac_options *options);
/* -EINVAL: out of range. -ENOPROTOOPT: this version of the library has no such option. */
int rdmac_options_set(struct rdmac_options *options, enum rdmac_option option, int64_t value);
/*
 * A numeric IP address. A dialler connects only from this address, and a listener gets only the
 * requests that were made to it.
 */
int rdmac_options_set_source(struct rdmac_options *options, const char *address);
/* Use only this local device, such as "mlx5_0". */
int rdmac_options_set_device(struct rdmac_options *options, const char *device);
/*
 * Makes this local device the connection's home. One that may move (RDMAC_OPT_MOVE) fails over to
 * the others, and returns. If no path joins both ends' preferred devices, the dialler's applies.
 * Not with rdmac_options_set_device() or RDMAC_OPT_PLAIN.
 */
int rdmac_options_set_preferred_device(struct rdmac_options *options, const char *device);
/* The data is sent with a connect or an accept, and arrives with its exact size. */
int rdmac_options_set_private_data(struct rdmac_options *options, const void *data, size_t size);
/* The domain or group must still exist when the options are used. A group implies its domain. */
int rdmac_options_set_domain(struct rdmac_options *options, struct rdmac_domain *domain);
int rdmac_options_set_group(struct rdmac_options *options, struct rdmac_group *group);

/* ---- Connecting ---- */

/* `host` is any name or address of the peer. Returns once a QP has been connected and tested. */
int rdmac_connect(struct rdmac *client, const char *host, uint16_t port,
		  const struct rdmac_options *options, struct rdmac_conn **conn);
/* Does not wait: RDMAC_EVENT_UP or RDMAC_EVENT_CLOSED follows, or wait in rdmac_acquire(). */
int rdmac_connect_start(struct rdmac *client, const char *host, uint16_t port,
			const struct rdmac_options *options, struct rdmac_conn **conn);

/*
 * rdmad has its own port numbers, separate from TCP's and the RDMA CM's. Port 0 picks a free one.
 */
int rdmac_listen(struct rdmac *client, uint16_t port, const struct rdmac_options *options,
		 struct rdmac_listener **listener);
/* Does not wait. A failure makes the fd readable, and rdmac_next_request() returns it. */
int rdmac_listen_start(struct rdmac *client, uint16_t port, const struct rdmac_options *options,
		       struct rdmac_listener **listener);
/* Refuses the requests that have not been taken. Accepted connections stay open. */
void rdmac_listener_free(struct rdmac_listener *listener);
uint16_t rdmac_listener_port(struct rdmac_listener *listener);
/* Returns an fd that is readable while rdmac_next_request() would not wait. */
int rdmac_listener_fd(struct rdmac_listener *listener);

/* Each request must be given to one of rdmac_accept(), rdmac_accept_start() and rdmac_reject(). */
int rdmac_next_request(struct rdmac_listener *listener, int timeout_ms,
		       struct rdmac_request **request);
const char *rdmac_request_peer(struct rdmac_request *request);
/* 1 if the dialler set RDMAC_OPT_MANAGED, else 0. */
int rdmac_request_managed(struct rdmac_request *request);
const void *rdmac_request_private_data(struct rdmac_request *request, size_t *size);
/*
 * With NULL options, the connection gets all of the listener's. Other options replace the
 * listener's, including its group and device, with two exceptions. RDMAC_OPT_PLAIN is always the
 * listener's. The listener's domain is kept unless the options name a domain, or a group that was
 * created with one. -EINVAL: they name only a group that was created without a domain, and the
 * listener is not in the default domain.
 *
 * These three calls free the request even when they fail, except with -EINVAL.
 */
int rdmac_accept(struct rdmac_request *request, const struct rdmac_options *options,
		 struct rdmac_conn **conn);
int rdmac_accept_start(struct rdmac_request *request, const struct rdmac_options *options,
		       struct rdmac_conn **conn);
int rdmac_reject(struct rdmac_request *request, const void *private_data, size_t size);

/* ---- Connections ---- */

/* Later versions may add states. */
enum rdmac_state {
	RDMAC_CONNECTING = 1,
	RDMAC_READY = 2,
	RDMAC_RECOVERING = 3,
	RDMAC_CLOSING = 4,
	RDMAC_CLOSED = 5,
};

enum rdmac_state rdmac_conn_state(struct rdmac_conn *conn);
/* 32 hexadecimal digits, the same at both ends and in rdmactl. */
#define RDMAC_ID_SIZE 33
int rdmac_conn_id(struct rdmac_conn *conn, char id[RDMAC_ID_SIZE]);
/* The host that was dialled, or the address that the dialler came from. */
const char *rdmac_conn_peer(struct rdmac_conn *conn);
/*
 * Copies what the peer sent with its connect, accept or reject, and returns its size. To read a
 * reject's, use rdmac_connect_start(): a failed rdmac_connect() returns no connection.
 */
int rdmac_conn_private_data(struct rdmac_conn *conn, void *buffer, size_t size);
void rdmac_conn_set_context(struct rdmac_conn *conn, void *context);
void *rdmac_conn_context(struct rdmac_conn *conn);

enum rdmac_info_flag {
	RDMAC_INFO_COUNTED = 1 << 0, /* it is managed, so its requests are counted */
	RDMAC_INFO_STALLED = 1 << 1, /* its path is silent, as after RDMAC_EVENT_STALLED */
};

#define RDMAC_ADDRESS_SIZE 48

/* Later versions may add members at the end. */
struct rdmac_conn_info {
	uint32_t state; /* enum rdmac_state */
	uint32_t flags;

	/* Of the QP in use. These are empty or 0 while there is none. */
	char device[IBV_SYSFS_NAME_MAX]; /* as ibv_get_device_name() has it in this process */
	char peer_device[IBV_SYSFS_NAME_MAX];
	char local_address[RDMAC_ADDRESS_SIZE], remote_address[RDMAC_ADDRESS_SIZE];
	uint32_t port_num, qp_num, mtu;

	uint32_t generation;
	uint32_t recoveries; /* generations after the first, including moves and redials */
	uint32_t redials;    /* of those, the ones with RDMAC_EVENT_NEW_PEER */
	uint64_t down_ms;    /* the total time in RDMAC_RECOVERING */

	/* These are 0 without RDMAC_INFO_COUNTED. */
	uint64_t sent_bytes;	 /* of all sends that were posted, READs and atomics too */
	uint64_t received_bytes; /* of all receives that succeeded */
	uint32_t outstanding_sends, outstanding_receives;
	uint64_t oldest_send_ms; /* the age of the oldest of those sends; can be about 1 s low */
};

/* Pass sizeof(*info). Members that this version of the library does not have are set to 0. */
int rdmac_conn_info(struct rdmac_conn *conn, struct rdmac_conn_info *info, size_t size);

/*
 * Waits for the posted sends to complete, then closes. A managed connection goes on recovering from
 * faults until they have completed, or RDMAC_OPT_LINGER_MS has passed.
 *
 * -EBUSY: release the connection's leases first. -EINPROGRESS: the timeout passed, and
 * RDMAC_EVENT_CLOSED will follow. -ECONNABORTED: it closed before the sends were confirmed.
 */
int rdmac_disconnect(struct rdmac_conn *conn, int timeout_ms);
/* Closes at once, flushing all work, and wakes every thread that waits on the connection. */
int rdmac_abort(struct rdmac_conn *conn);
/* Every connection must be freed, even a closed one. An open one is aborted. Leases stay valid. */
void rdmac_conn_free(struct rdmac_conn *conn);

/* ---- Raw mode: leases ---- */

/*
 * Waits for a working QP, and takes a lease on it. Once the connection has closed, it fails with
 * the reason: -ESHUTDOWN after a graceful close by either end, -ECONNRESET when the peer is gone,
 * and so on.
 *
 * Hold a lease for as long as you have work posted, or completions to read on private CQs. The QP
 * and CQs stay valid until the last lease is released. When the generation ends, the QP is in ERR.
 */
int rdmac_acquire(struct rdmac_conn *conn, int timeout_ms, struct rdmac_lease **lease);
void rdmac_release(struct rdmac_lease *lease);

/* Never modify or destroy these. The CQs are NULL for a connection in a group. */
struct ibv_qp *rdmac_lease_qp(struct rdmac_lease *lease);
struct ibv_cq *rdmac_lease_send_cq(struct rdmac_lease *lease);
struct ibv_cq *rdmac_lease_recv_cq(struct rdmac_lease *lease);
/*
 * Every generation has the same PD, so registrations stay valid, unless an event has the flag
 * RDMAC_EVENT_NEW_PD. The PD of a removed device is freed once no lease is held and no memory is
 * registered in it.
 */
struct ibv_pd *rdmac_lease_pd(struct rdmac_lease *lease);
const char *rdmac_lease_device(struct rdmac_lease *lease);
/*
 * Each generation has a higher number than the last. The first is number 1, unless the peer is
 * redialling: both ends then go on from its number.
 */
uint32_t rdmac_lease_generation(struct rdmac_lease *lease);
uint32_t rdmac_lease_mtu(struct rdmac_lease *lease);

/*
 * Call this with each failed completion from a private CQ. Recovery then starts at once, and events
 * and rdmactl show the real error.
 */
int rdmac_lease_report(struct rdmac_lease *lease, const struct ibv_wc *wc);
/*
 * Sleeps until the private CQs may have new completions. Poll both until they are empty before each
 * call. The library arms the CQs and takes their events. -ENOTCONN: the generation is over, so poll
 * once more and release the lease. Only one thread at a time should wait on a lease.
 */
int rdmac_lease_wait(struct rdmac_lease *lease, int timeout_ms);
/*
 * Returns an fd. When it is readable, call rdmac_lease_wait() with 0, then poll the CQs. It stays
 * readable once the generation is over.
 */
int rdmac_lease_fd(struct rdmac_lease *lease);

/* ---- Managed mode ---- */

/*
 * Registers memory on every device whose port is up, now or later. It fails if every device
 * refuses, or one that a managed connection is using.
 * `access` takes LOCAL_WRITE, the three REMOTE flags, ON_DEMAND, HUGETLB and RELAXED_ORDERING. A
 * domain holds up to 1048576 registrations, and the memlock limit counts each once for every
 * device. It does not hold up other calls or recoveries.
 */
int rdmac_reg_mr(struct rdmac_domain *domain, void *address, size_t length, unsigned int access,
		 struct rdmac_mr **mr);
/*
 * The same, for memory that work requests address from `iova` on. It cannot be sent inline. `iova`
 * and `address` must be equally far into a page.
 */
int rdmac_reg_mr_iova(struct rdmac_domain *domain, void *address, size_t length, uint64_t iova,
		      unsigned int access, struct rdmac_mr **mr);
/* The same, for part of a dma-buf. The library keeps a duplicate of `fd`. */
int rdmac_reg_dmabuf_mr(struct rdmac_domain *domain, uint64_t offset, size_t length, uint64_t iova,
			int fd, unsigned int access, struct rdmac_mr **mr);
/* When it returns, no device has the memory registered. */
void rdmac_dereg_mr(struct rdmac_mr *mr);
/* The key is both lkey and rkey, on managed connections only. A domain never reuses a key. */
uint32_t rdmac_mr_key(const struct rdmac_mr *mr);

/*
 * Like ibv_post_send() and ibv_post_recv(), at any time from rdmac_connect_start() on. The opcodes
 * are SEND and WRITE, with or without an immediate, READ and the two atomics. -ENOMEM: the queue is
 * full, so poll. -ENOTCONN: see RDMAC_OPT_REDIAL. `bad_wr`, unless NULL, gets the first request
 * that was not taken.
 */
int rdmac_post_send(struct rdmac_conn *conn, struct ibv_send_wr *wr, struct ibv_send_wr **bad_wr);
int rdmac_post_recv(struct rdmac_conn *conn, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad_wr);

/*
 * Besides success and the errors that a request itself causes, a completion can have these
 * statuses. With the first two the connection has closed or will redial, and vendor_err is the
 * positive errno of the reason.
 */
#define RDMAC_WC_NOT_RUN IBV_WC_WR_FLUSH_ERR
#define RDMAC_WC_UNKNOWN ((enum ibv_wc_status)31)     /* it may have run, or run in part */
#define RDMAC_WC_RESULT_LOST ((enum ibv_wc_status)30) /* an atomic ran; its old value is lost */
/* The status as an int, for a switch: compilers warn of a case that is not in the enum. */
#define RDMAC_WC_STATUS(wc) ((int)(wc)->status)
const char *rdmac_wc_status_text(enum ibv_wc_status status);

/*
 * Like ibv_poll_cq(), for a connection that is in no group. Each queue's completions come in order.
 * Once the connection has closed and every request has been reported, it fails with the reason,
 * as rdmac_acquire() does. RDMAC_EVENT_CLOSED comes only then.
 */
int rdmac_poll(struct rdmac_conn *conn, int count, struct ibv_wc *wc);
/*
 * Sleeps until there may be a completion, or room in a send queue that was full. Poll until empty
 * before each call.
 */
int rdmac_poll_wait(struct rdmac_conn *conn, int timeout_ms);
/* Returns an fd. When it is readable, call rdmac_poll_wait() with 0, then poll. */
int rdmac_poll_fd(struct rdmac_conn *conn);
/* Returns the enum rdmac_guarantee of the latest generation. */
int rdmac_conn_guarantee(struct rdmac_conn *conn);

/* ---- Events ---- */

/* Later versions may add types: ignore those you do not know. */
enum rdmac_event_type {
	RDMAC_EVENT_UP = 1,	 /* a generation is ready */
	RDMAC_EVENT_DOWN = 2,	 /* it failed: its work is flushed, and recovery has begun */
	RDMAC_EVENT_CLOSED = 3,	 /* the connection's last event */
	RDMAC_EVENT_STALLED = 4, /* the path is silent; the QP has not failed */
	RDMAC_EVENT_RESUMED = 5, /* the path answers again */
	/*
	 * Raw mode: the device is being removed. That waits until you deregister your memory on it.
	 */
	RDMAC_EVENT_DEVICE_GONE = 6,
};

enum rdmac_event_flag {
	RDMAC_EVENT_REMOTE = 1 << 0,   /* the error was seen, or the close made, at the other end */
	RDMAC_EVENT_NEW_PEER = 1 << 1, /* a redial may have reached another process */
	RDMAC_EVENT_MISSED = 1 << 2,   /* older events of this connection were dropped unread */
	RDMAC_EVENT_NEW_PD = 1 << 3,   /* a raw connection has a new PD: register memory again */
};

/* Reading events is optional: a connection keeps only its newest 16. Each is returned once. */
int rdmac_next_event(struct rdmac *client, int timeout_ms, struct rdmac_event **event);
int rdmac_conn_next_event(struct rdmac_conn *conn, int timeout_ms, struct rdmac_event **event);
/* Returns an fd that is readable while rdmac_next_event() would not wait. */
int rdmac_event_fd(struct rdmac *client);
void rdmac_event_free(struct rdmac_event *event);

enum rdmac_event_type rdmac_event_type(const struct rdmac_event *event);
/* NULL once the connection has been freed. */
struct rdmac_conn *rdmac_event_conn(const struct rdmac_event *event);
uint32_t rdmac_event_generation(const struct rdmac_event *event);
unsigned int rdmac_event_flags(const struct rdmac_event *event);
/*
 * The status of the first failed completion, never of a flush. IBV_WC_SUCCESS if the fault was not
 * a failed completion.
 */
enum ibv_wc_status rdmac_event_status(const struct rdmac_event *event);
uint32_t rdmac_event_vendor_err(const struct rdmac_event *event);
/* 0, or a negative errno. It is -ECANCELED for a reconnect, a drain or a move back. */
int rdmac_event_error(const struct rdmac_event *event);
/* Fixed ids: what happened, such as "completion", and why, such as "link_down" or "unknown". */
const char *rdmac_event_reason(const struct rdmac_event *event);
const char *rdmac_event_cause(const struct rdmac_event *event);
/* A description for people to read. It is valid until the event is freed. */
const char *rdmac_event_text(const struct rdmac_event *event);

/* ---- Domains. Memory in a domain is open to every peer connected in it. ---- */

/* Used when the options name no other. It is freed with the client. */
struct rdmac_domain *rdmac_default_domain(struct rdmac *client);
int rdmac_domain_new(struct rdmac *client, struct rdmac_domain **domain);
/* -EBUSY while a connection, lease, listener, group or registration still uses it. */
int rdmac_domain_free(struct rdmac_domain *domain);
/* The PD lasts as long as the domain, and the device cannot be removed until then. */
int rdmac_domain_pd(struct rdmac_domain *domain, const char *device, struct ibv_pd **pd);

/* ---- Completion groups. The library sizes their CQs for the connections that join. ---- */

/*
 * Of the options, the domain, RDMAC_OPT_SRQ_DEPTH, RDMAC_OPT_RECV_SGE and RDMAC_OPT_COMP_VECTOR
 * apply.
 */
int rdmac_group_new(struct rdmac *client, const struct rdmac_options *options,
		    struct rdmac_group **group);
/* -EBUSY while a connection, lease or listener still uses it. */
int rdmac_group_free(struct rdmac_group *group);
/*
 * The SRQ of the group's raw connections on that device. Post to it with ibv_post_srq_recv(). Its
 * receives survive faults. The device cannot be removed until the group is freed.
 */
int rdmac_group_srq(struct rdmac_group *group, const char *device, struct ibv_srq **srq);
/*
 * Like ibv_post_srq_recv(), for the group's managed connections on every device, with keys from
 * rdmac_mr_key(). It replaces rdmac_post_recv() for them. Receives are used in no fixed order, and
 * neither a fault nor a close flushes them. -ENOMEM: RDMAC_OPT_SRQ_DEPTH receives are outstanding.
 */
int rdmac_group_post_recv(struct rdmac_group *group, struct ibv_recv_wr *wr,
			  struct ibv_recv_wr **bad_wr);
/*
 * Like ibv_poll_cq(): returns how many completions it stored. Failed ones need no
 * rdmac_lease_report(). `conns`, unless NULL, gets the connection of each completion, or NULL if
 * that has been freed. RDMAC_EVENT_CLOSED comes only after a connection's successful completions
 * have been polled.
 */
int rdmac_group_poll(struct rdmac_group *group, int count, struct ibv_wc *wc,
		     struct rdmac_conn **conns);
/* Sleeps until there may be new completions. Poll until the group is empty before each call. */
int rdmac_group_wait(struct rdmac_group *group, int timeout_ms);
/*
 * Makes one rdmac_group_wait() return 0: a present one, or else the next. The group's fd is
 * readable until then. Do not call it from a signal handler.
 */
int rdmac_group_wake(struct rdmac_group *group);
/* Returns an fd. When it is readable, call rdmac_group_wait() with 0, then poll. */
int rdmac_group_fd(struct rdmac_group *group);

#ifdef __cplusplus
}
#endif

#endif
