/* Tests the key file, and TLS between two ends whose bytes the test carries. */
#include <openssl/ssl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/config/key_file.h"
#include "daemon/io/tls.h"
#include "lib/protocol/peer.h"

#define HALF_A "000102030405060708090a0b0c0d0e0f"
#define KEY_A HALF_A "101112131415161718191A1B1C1D1E1F"
#define KEY_B HALF_A HALF_A
#define MESSAGE "a message between daemons"
#define UNALTERED SIZE_MAX

static char file[] = "/tmp/rdmad-key.XXXXXX";
static struct config config;
static struct config_errors errors;

static struct keyring load_as_it_is(const char *path)
{
	errors.count = 0;
	config_init(&config);
	TEXT_COPY(config.key_file, path);
	key_file_load(&config, &errors);
	return config.keyring;
}

static struct keyring load(const char *text)
{
	FILE *to = fopen(file, "we");

	assert_true(to && fputs(text, to) >= 0 && !fclose(to));
	return load_as_it_is(file);
}

static void assert_refused(struct keyring keyring, enum refusal refusal, const char *words)
{
	assert_true(keyring_is_required(&keyring) && !keyring.count && errors.count == 1);
	assert_int_equal(keyring.refusal, refusal);
	assert_non_null(strstr(errors.text[0], words));
	assert_null(strstr(errors.text[0], "0102030405"));
}

static void test_a_key_reads_the_same_however_it_was_saved(void **state UNUSED)
{
	static const char *const texts[] = { KEY_A, KEY_A "\r\n", "\xef\xbb\xbf" KEY_A "\n",
					     "# since May\n\n \t" KEY_A " # the first\n\n" };
	struct keyring clean = load(KEY_A "\n");

	for (size_t i = 0; i < sizeof(clean.keys[0].secret); i++)
		assert_int_equal(clean.keys[0].secret[i], i);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
		struct keyring keyring = load(texts[i]);

		assert_true(keyring.count == 1 && !errors.count);
		assert_memory_equal(keyring.keys, clean.keys, sizeof(clean.keys));
	}
}

static void test_a_bad_file_gives_no_key_and_its_cause(void **state UNUSED)
{
	static char large[5000];

	assert_refused(load(""), REFUSAL_KEY_FILE_INVALID, "it has no key");
	assert_refused(load(KEY_A "\n" HALF_A), REFUSAL_KEY_FILE_INVALID, "line 2 is not a key");
	assert_refused(load(KEY_A "00"), REFUSAL_KEY_FILE_INVALID, "line 1 is not a key");
	assert_refused(load(KEY_A " " KEY_B), REFUSAL_KEY_FILE_INVALID, "line 1 is not a key");
	assert_refused(load(KEY_A "\n" KEY_B "\n" KEY_A), REFUSAL_KEY_FILE_INVALID, "more than 2");
	assert_refused(load(memset(large, '#', sizeof(large) - 1)), REFUSAL_KEY_FILE_INVALID,
		       "4 KiB");
	load(KEY_A);
	assert_int_equal(truncate(file, 100), 0);
	assert_refused(load_as_it_is(file), REFUSAL_KEY_FILE_INVALID, "NUL byte");
	assert_refused(load_as_it_is("/"), REFUSAL_KEY_FILE_INVALID, "not a regular file");
	assert_refused(load_as_it_is("/no/such/key"), REFUSAL_KEY_FILE_MISSING, "No such file");
	assert_int_equal(chmod(file, 0640), 0);
	assert_refused(load(KEY_A), REFUSAL_KEY_FILE_OPEN, "0640");
	assert_int_equal(chmod(file, 0600), 0);
}

struct side {
	struct keyring keyring;
	struct tls_context *context;
	struct tls *tls;
	struct evbuffer *to_send, *wire, *received, *plain;
	struct fault fault;
	size_t carried, alter_at; /* among the bytes that it receives */
};

static struct side sides[2], *const dialler = &sides[0], *const acceptor = &sides[1];

static void close_side(struct side *side)
{
	if (!side->context)
		return;
	tls_free(side->tls);
	tls_context_free(side->context);
	evbuffer_free(side->to_send);
	evbuffer_free(side->wire);
	evbuffer_free(side->received);
	evbuffer_free(side->plain);
}

static void open_side(struct side *side, const char *keys, const char *local, const char *remote)
{
	struct address ends[2];

	close_side(side);
	*side = (struct side){ .keyring = load(keys),
			       .to_send = evbuffer_new(),
			       .wire = evbuffer_new(),
			       .received = evbuffer_new(),
			       .plain = evbuffer_new(),
			       .alter_at = UNALTERED };
	assert_true(address_parse(&ends[0], local) && address_parse(&ends[1], remote));
	side->context = tls_context_new(&side->keyring);
	side->tls = tls_new(side->context, side == dialler, &ends[0], &ends[1], side->wire);
	evbuffer_add(side->to_send, MESSAGE, sizeof(MESSAGE));
}

static void open_both(const char *dialler_keys, const char *acceptor_keys)
{
	open_side(dialler, dialler_keys, "192.0.2.1", "192.0.2.2");
	open_side(acceptor, acceptor_keys, "192.0.2.2", "192.0.2.1");
}

/* One byte at a time, which is the worst that TCP can do. */
static void carry(struct evbuffer *wire, struct side *to)
{
	uint8_t byte;

	assert_null(
		memmem(evbuffer_pullup(wire, -1) ?: &byte, evbuffer_get_length(wire), MESSAGE, 9));
	while (!to->fault.reason && evbuffer_remove(wire, &byte, 1) == 1) {
		byte ^= to->carried++ == to->alter_at;
		evbuffer_add(to->received, &byte, 1);
		to->fault = tls_receive(to->tls, to->received, to->plain);
	}
}

static void converse(void)
{
	for (int turn = 0; turn < 8; turn++) {
		struct side *from = &sides[turn % 2];

		assert_int_equal(tls_send(from->tls, from->to_send), 0);
		carry(from->wire, &sides[!(turn % 2)]);
	}
}

static bool got_message(const struct side *side)
{
	if (!evbuffer_get_length(side->plain))
		return false;
	assert_int_equal(evbuffer_get_length(side->plain), sizeof(MESSAGE));
	assert_string_equal((char *)evbuffer_pullup(side->plain, -1), MESSAGE);
	return true;
}

static void assert_told_nothing(const struct side *side, enum refusal refusal, bool remote)
{
	assert_true(side->fault.reason == REASON_NOT_ALLOWED && side->fault.remote == remote);
	assert_int_equal(side->fault.code, refusal);
	assert_false(got_message(side));
	assert_int_equal(evbuffer_get_length(side->to_send), sizeof(MESSAGE));
}

static void test_any_common_key_serves(void **state UNUSED)
{
	static const char *const rings[] = { KEY_A, KEY_A "\n" KEY_B, KEY_B "\n" KEY_A };

	for (size_t i = 0; i < 9; i++) {
		open_both(rings[i / 3], rings[i % 3]);
		converse();
		assert_true(got_message(dialler) && got_message(acceptor));
	}
}

static void test_only_the_key_in_use_is_revoked(void **state UNUSED)
{
	open_both(KEY_A "\n" KEY_B, KEY_B "\n" KEY_A);
	converse();
	for (struct side *side = sides; side < sides + 2; side++) {
		side->keyring = load(KEY_A);
		assert_false(tls_is_revoked(side->tls));
		side->keyring = load(KEY_B);
		assert_true(tls_is_revoked(side->tls));
	}
}

static void test_both_ends_learn_what_is_wrong(void **state UNUSED)
{
	open_both(KEY_A, KEY_B);
	converse();
	assert_told_nothing(dialler, REFUSAL_WRONG_KEY, false);
	assert_told_nothing(acceptor, REFUSAL_WRONG_KEY, false);
	open_both(KEY_A, "nonsense");
	converse();
	assert_told_nothing(dialler, REFUSAL_KEY_FILE_INVALID, true);
	assert_told_nothing(acceptor, REFUSAL_KEY_FILE_INVALID, false);
}

static void test_the_id_of_a_key_is_not_enough(void **state UNUSED)
{
	for (int liar = 0; liar < 2; liar++) {
		open_both(KEY_A, KEY_A);
		sides[liar].keyring.keys[0].secret[31] ^= 1;
		converse();
		assert_told_nothing(dialler, REFUSAL_NOT_AUTHENTIC, false);
		assert_told_nothing(acceptor, REFUSAL_NOT_AUTHENTIC, false);
	}
}

static void test_a_connection_cannot_be_handed_to_another_host(void **state UNUSED)
{
	static const char *const ends[][2] = { { "192.0.2.3", "192.0.2.1" },
					       { "192.0.2.2", "192.0.2.3" },
					       { "192.0.2.1", "192.0.2.2" } };

	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		open_both(KEY_A, KEY_A);
		open_side(acceptor, KEY_A, ends[i][0], ends[i][1]);
		converse();
		assert_told_nothing(dialler, REFUSAL_NOT_AUTHENTIC, false);
		assert_told_nothing(acceptor, REFUSAL_NOT_AUTHENTIC, false);
	}
}

static void test_messages_in_the_clear_are_never_passed_on(void **state UNUSED)
{
	uint8_t frame[PEER_FRAME_MAX];
	int size = peer_frame_encode(&(struct peer_message){ .type = PEER_GO }, frame);

	for (int after_first_frame = 0; after_first_frame < 2; after_first_frame++) {
		open_both(KEY_A, KEY_A);
		for (int i = 0; i < 2; i++) {
			if (!after_first_frame)
				evbuffer_drain(sides[i].wire, SIZE_MAX);
			evbuffer_add(sides[i].wire, frame, size);
		}
		converse();
		for (int i = 0; i < 2; i++)
			assert_told_nothing(
				&sides[i],
				after_first_frame ? REFUSAL_NOT_AUTHENTIC : REFUSAL_NO_KEY, false);
	}
}

static void test_an_altered_or_repeated_record_is_refused(void **state UNUSED)
{
	uint8_t record[256];
	size_t size = 1;

	for (size_t at = 0; at <= size; at++) {
		open_both(KEY_A, KEY_A);
		evbuffer_drain(dialler->to_send, SIZE_MAX);
		converse();
		evbuffer_add(dialler->to_send, MESSAGE, sizeof(MESSAGE));
		tls_send(dialler->tls, dialler->to_send);
		size = evbuffer_copyout(dialler->wire, record, sizeof(record));
		/* Copies follow, so that a record whose length has grown is completed. */
		for (int i = 0; i < 8; i++)
			evbuffer_add(dialler->wire, record, size);
		if (at < size)
			acceptor->alter_at = acceptor->carried + at;
		carry(dialler->wire, acceptor);
		assert_int_equal(acceptor->fault.code, REFUSAL_NOT_AUTHENTIC);
		assert_int_equal(got_message(acceptor), at == size);
	}
}

static SSL *server_with_a_certificate(void)
{
	EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, (uint8_t *)HALF_A, 32);
	SSL_CTX *context = SSL_CTX_new(TLS_server_method());
	SSL *ssl = SSL_new(context);
	X509 *own = X509_new();

	assert_true(X509_gmtime_adj(X509_getm_notBefore(own), 0) &&
		    X509_gmtime_adj(X509_getm_notAfter(own), 1000) && X509_set_pubkey(own, key) &&
		    X509_sign(own, key, NULL) && SSL_use_certificate(ssl, own) &&
		    SSL_use_PrivateKey(ssl, key));
	SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	X509_free(own);
	EVP_PKEY_free(key);
	SSL_CTX_free(context);
	return ssl;
}

static void test_a_certificate_is_no_substitute_for_the_key(void **state UNUSED)
{
	SSL *server = server_with_a_certificate();
	uint8_t bytes[4096];
	int size;

	open_both(KEY_A, KEY_A);
	evbuffer_drain(dialler->wire, SIZE_MAX);
	carry(acceptor->wire, dialler);
	BIO_write(SSL_get_rbio(server), bytes,
		  evbuffer_remove(dialler->wire, bytes, sizeof(bytes)));
	assert_int_equal(SSL_get_error(server, SSL_accept(server)), SSL_ERROR_WANT_READ);
	size = BIO_read(SSL_get_wbio(server), bytes, sizeof(bytes));
	assert_true(size > 0);
	evbuffer_add(acceptor->wire, bytes, size);
	carry(acceptor->wire, dialler);
	tls_send(dialler->tls, dialler->to_send);
	assert_told_nothing(dialler, REFUSAL_NOT_AUTHENTIC, false);
	SSL_free(server);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_key_reads_the_same_however_it_was_saved),
		cmocka_unit_test(test_a_bad_file_gives_no_key_and_its_cause),
		cmocka_unit_test(test_any_common_key_serves),
		cmocka_unit_test(test_only_the_key_in_use_is_revoked),
		cmocka_unit_test(test_both_ends_learn_what_is_wrong),
		cmocka_unit_test(test_the_id_of_a_key_is_not_enough),
		cmocka_unit_test(test_a_connection_cannot_be_handed_to_another_host),
		cmocka_unit_test(test_messages_in_the_clear_are_never_passed_on),
		cmocka_unit_test(test_an_altered_or_repeated_record_is_refused),
		cmocka_unit_test(test_a_certificate_is_no_substitute_for_the_key),
	};
	int failures, fd = mkstemp(file);

	if (fd < 0)
		return EXIT_FAILURE;
	close(fd);
	failures = cmocka_run_group_tests(tests, NULL, NULL);
	close_side(dialler);
	close_side(acceptor);
	unlink(file);
	return failures;
}
