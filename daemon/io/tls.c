/* The first frame, and OpenSSL on memory buffers. See tls.h. */
#include "daemon/io/tls.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/key_file.h"
#include "lib/protocol/peer.h"

#define CIPHER_SUITE "TLS_AES_128_GCM_SHA256"
#define CHUNK_SIZE 16384
#define FIRST_FRAME_MAX 64

static const uint8_t cipher_suite_id[] = { 0x13, 0x01 };

struct tls_context {
	const struct keyring *keyring;
	SSL_CTX *ssl;
};

struct tls {
	struct tls_context *context;
	struct evbuffer *wire;
	SSL *ssl; /* NULL until the other end's first frame has come */
	bool dialled, has_key, authenticated;
	uint8_t key_id[KEY_ID_SIZE];
	struct address dialler, acceptor;
	char identity[160];
};

static void set_identity(struct tls *tls, const struct shared_key *key)
{
	snprintf(tls->identity, sizeof(tls->identity), "rdmad 1 %s %s %s",
		 key_id_format(key->id).text, address_format(&tls->dialler).text,
		 address_format(&tls->acceptor).text);
}

static void choose_key(struct tls *tls, const struct shared_key *key)
{
	memcpy(tls->key_id, key->id, sizeof(tls->key_id));
	tls->has_key = true;
}

static SSL_SESSION *session_of(SSL *ssl, const struct shared_key *key)
{
	const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, cipher_suite_id);
	SSL_SESSION *session = key && cipher ? SSL_SESSION_new() : NULL;

	if (session && SSL_SESSION_set1_master_key(session, key->secret, sizeof(key->secret)) &&
	    SSL_SESSION_set_cipher(session, cipher) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *digest UNUSED, const unsigned char **identity,
		     size_t *size, SSL_SESSION **session)
{
	struct tls *tls = SSL_get_app_data(ssl);
	const struct shared_key *key = keyring_find(tls->context->keyring, tls->key_id);

	*session = session_of(ssl, key);
	if (!*session)
		return 0;
	set_identity(tls, key);
	*identity = (const unsigned char *)tls->identity;
	*size = strlen(tls->identity);
	return 1;
}

/* Without a session the handshake fails, because there is no certificate to fall back on. */
static int find_key(SSL *ssl, const unsigned char *identity, size_t size, SSL_SESSION **session)
{
	struct tls *tls = SSL_get_app_data(ssl);
	const struct keyring *keyring = tls->context->keyring;

	*session = NULL;
	for (unsigned int i = 0; i < keyring->count && !*session; i++) {
		set_identity(tls, &keyring->keys[i]);
		if (size != strlen(tls->identity) || memcmp(identity, tls->identity, size) != 0)
			continue;
		choose_key(tls, &keyring->keys[i]);
		*session = session_of(ssl, &keyring->keys[i]);
	}
	return 1;
}

void tls_context_free(struct tls_context *context)
{
	if (context)
		SSL_CTX_free(context->ssl);
	free(context);
}

struct tls_context *tls_context_new(const struct keyring *keyring)
{
	struct tls_context *context = malloc(sizeof(*context));
	SSL_CTX *ssl = context ? SSL_CTX_new(TLS_method()) : NULL;

	if (context)
		*context = (struct tls_context){ keyring, ssl };
	if (!ssl || !SSL_CTX_set_min_proto_version(ssl, TLS1_3_VERSION) ||
	    !SSL_CTX_set_max_proto_version(ssl, TLS1_3_VERSION) ||
	    !SSL_CTX_set_ciphersuites(ssl, CIPHER_SUITE) || !SSL_CTX_set_num_tickets(ssl, 0)) {
		tls_context_free(context);
		return NULL;
	}
	SSL_CTX_clear_options(ssl, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
	SSL_CTX_set_session_cache_mode(ssl, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_mode(ssl, SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_psk_use_session_callback(ssl, offer_key);
	SSL_CTX_set_psk_find_session_callback(ssl, find_key);
	return context;
}

static int send_first_frame(struct tls *tls)
{
	const struct keyring *keyring = tls->context->keyring;
	struct peer_message bye = {
		.type = PEER_BYE,
		.fault = FAULT_REFUSAL(keyring->refusal ? keyring->refusal : REFUSAL_NO_KEY),
	};
	uint8_t bytes[FIRST_FRAME_MAX];
	size_t size = peer_message_encode(&bye, bytes, sizeof(bytes));
	uint32_t length;

	bytes[size++] = keyring->count;
	for (unsigned int i = 0; i < keyring->count; i++, size += KEY_ID_SIZE)
		memcpy(bytes + size, keyring->keys[i].id, KEY_ID_SIZE);
	length = htonl(size);
	return evbuffer_add(tls->wire, &length, sizeof(length)) ||
			       evbuffer_add(tls->wire, bytes, size)
		       ? -ENOMEM
		       : 0;
}

void tls_free(struct tls *tls)
{
	if (tls)
		SSL_free(tls->ssl);
	free(tls);
}

struct tls *tls_new(struct tls_context *context, bool dialled, const struct address *local,
		    const struct address *remote, struct evbuffer *wire)
{
	struct tls *tls = malloc(sizeof(*tls));

	if (!tls)
		return NULL;
	*tls = (struct tls){ .context = context,
			     .wire = wire,
			     .dialled = dialled,
			     .dialler = dialled ? *local : *remote,
			     .acceptor = dialled ? *remote : *local };
	if (!send_first_frame(tls))
		return tls;
	tls_free(tls);
	return NULL;
}

static struct fault begin_handshake(struct tls *tls)
{
	BIO *in = BIO_new(BIO_s_mem()), *out = BIO_new(BIO_s_mem());

	tls->ssl = in && out ? SSL_new(tls->context->ssl) : NULL;
	if (!tls->ssl) {
		BIO_free(in);
		BIO_free(out);
		return FAULT_NO_MEMORY;
	}
	SSL_set_bio(tls->ssl, in, out);
	if (tls->dialled) {
		/* No authority is trusted, so an answer with a certificate fails. */
		SSL_set_verify(tls->ssl, SSL_VERIFY_PEER, NULL);
		SSL_set_connect_state(tls->ssl);
	} else {
		SSL_set_accept_state(tls->ssl);
	}
	return SSL_set_app_data(tls->ssl, tls) ? FAULT(REASON_NONE) : FAULT_NO_MEMORY;
}

/* `ids` is their count, and then each id. */
static const struct shared_key *first_common_key(const struct keyring *keyring, const uint8_t *ids,
						 size_t size)
{
	size_t count = size ? MIN(ids[0], (size - 1) / KEY_ID_SIZE) : 0;

	for (unsigned int own = 0; own < keyring->count; own++)
		for (size_t i = 0; i < count; i++)
			if (!memcmp(ids + 1 + i * KEY_ID_SIZE, keyring->keys[own].id, KEY_ID_SIZE))
				return &keyring->keys[own];
	return NULL;
}

static struct fault on_first_frame(struct tls *tls, const uint8_t *bytes, size_t size)
{
	const struct keyring *keyring = tls->context->keyring;
	const struct shared_key *key;
	struct peer_message bye;
	struct rails rails;
	int used =
		size && bytes[0] == PEER_BYE ? peer_message_decode(&bye, &rails, bytes, size) : -1;

	if (keyring->refusal)
		return FAULT_REFUSAL(keyring->refusal);
	if (used < 0 || bye.fault.reason != REASON_NOT_ALLOWED)
		return FAULT_REFUSAL(REFUSAL_NO_KEY);
	if (bye.fault.code != REFUSAL_NO_KEY)
		return fault_mirror(FAULT_REFUSAL(bye.fault.code));
	key = first_common_key(keyring, bytes + used, size - used);
	if (!key)
		return FAULT_REFUSAL(REFUSAL_WRONG_KEY);
	if (tls->dialled)
		choose_key(tls, key);
	return begin_handshake(tls);
}

static struct fault read_first_frame(struct tls *tls, struct evbuffer *received)
{
	uint8_t bytes[FIRST_FRAME_MAX];
	uint32_t size;

	if (evbuffer_copyout(received, &size, sizeof(size)) != sizeof(size))
		return FAULT(REASON_NONE);
	size = ntohl(size);
	if (size > sizeof(bytes))
		return on_first_frame(tls, NULL, 0); /* such as a hello */
	if (evbuffer_get_length(received) < sizeof(size) + size)
		return FAULT(REASON_NONE);
	evbuffer_drain(received, sizeof(size));
	evbuffer_remove(received, bytes, size);
	return on_first_frame(tls, bytes, size);
}

static bool collect_output(struct tls *tls)
{
	BIO *out = SSL_get_wbio(tls->ssl);
	char *bytes;
	long size = BIO_get_mem_data(out, &bytes);

	return !size || (!evbuffer_add(tls->wire, bytes, size) && BIO_reset(out) == 1);
}

/* Returns false if the other end has failed to prove itself, or a record was altered. */
static bool decrypt(struct tls *tls, struct evbuffer *plain)
{
	uint8_t bytes[CHUNK_SIZE];
	int result = tls->authenticated ? 1 : SSL_do_handshake(tls->ssl);

	if (result == 1 && !tls->authenticated) {
		/* That is OpenSSL's term for a handshake that used the pre-shared key. */
		tls->authenticated = tls->has_key && SSL_session_reused(tls->ssl);
		if (!tls->authenticated)
			return false;
	}
	while (result > 0) {
		result = SSL_read(tls->ssl, bytes, sizeof(bytes));
		if (result > 0 && evbuffer_add(plain, bytes, result))
			return false;
	}
	return SSL_get_error(tls->ssl, result) == SSL_ERROR_WANT_READ;
}

struct fault tls_receive(struct tls *tls, struct evbuffer *received, struct evbuffer *plain)
{
	struct fault fault = tls->ssl ? FAULT(REASON_NONE) : read_first_frame(tls, received);
	uint8_t bytes[CHUNK_SIZE];
	bool intact;
	int size;

	if (fault.reason || !tls->ssl)
		return fault;
	ERR_clear_error();
	while ((size = evbuffer_remove(received, bytes, sizeof(bytes))) > 0)
		if (BIO_write(SSL_get_rbio(tls->ssl), bytes, size) != size)
			return FAULT_NO_MEMORY;
	intact = decrypt(tls, plain);
	tls->authenticated &= intact;
	if (!collect_output(tls))
		return FAULT_NO_MEMORY;
	return intact ? FAULT(REASON_NONE) : FAULT_REFUSAL(REFUSAL_NOT_AUTHENTIC);
}

int tls_send(struct tls *tls, struct evbuffer *plain)
{
	uint8_t bytes[CHUNK_SIZE];
	int size;

	ERR_clear_error();
	while (tls->authenticated && (size = evbuffer_remove(plain, bytes, sizeof(bytes))) > 0)
		if (SSL_write(tls->ssl, bytes, size) != size || !collect_output(tls))
			return -ENOMEM;
	return 0;
}

bool tls_is_revoked(const struct tls *tls)
{
	return tls->has_key && !keyring_find(tls->context->keyring, tls->key_id);
}
