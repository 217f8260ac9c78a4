/* Reads and checks the shared key file. See key_file.h. */
#include "daemon/config/key_file.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/config/value.h"

#define KEY_FILE_SIZE_MAX 4096
#define BLANKS " \t\r"
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HOW_TO_MAKE "make one with: openssl rand -hex 32"

/* Writes the reason, and evaluates to the refusal. */
#define refuse(refusal, why, ...) (TEXT_APPEND((why)->text, __VA_ARGS__), refusal)

/* An id is sent in the clear, and tells nothing about its key. */
static bool derive_id(struct shared_key *key)
{
	static const uint8_t label[] = "rdmad key id";
	uint8_t digest[EVP_MAX_MD_SIZE];

	if (!HMAC(EVP_sha256(), key->secret, sizeof(key->secret), label, sizeof(label) - 1, digest,
		  NULL))
		return false;
	memcpy(key->id, digest, sizeof(key->id));
	return true;
}

static int parse_line(struct keyring *keyring, char *line, unsigned int number,
		      struct value_text *why)
{
	struct shared_key *key = &keyring->keys[keyring->count];
	const char *rest;

	line[strcspn(line, "#")] = '\0';
	line += strspn(line, BLANKS);
	if (!line[0])
		return 0;
	rest = line + strspn(line, HEX_DIGITS);
	if ((size_t)(rest - line) != 2 * sizeof(key->secret) || rest[strspn(rest, BLANKS)])
		return refuse(REFUSAL_KEY_FILE_INVALID, why,
			      "line %u is not a key of 64 hexadecimal digits; " HOW_TO_MAKE,
			      number);
	if (keyring->count == SHARED_KEYS_MAX)
		return refuse(REFUSAL_KEY_FILE_INVALID, why,
			      "it has more than %d keys; remove the oldest", SHARED_KEYS_MAX);
	for (size_t i = 0; i < sizeof(key->secret); i++)
		key->secret[i] = OPENSSL_hexchar2int(line[2 * i]) << 4 |
				 OPENSSL_hexchar2int(line[2 * i + 1]);
	if (!derive_id(key))
		return refuse(REFUSAL_KEY_FILE_INVALID, why, "OpenSSL cannot compute HMAC-SHA256");
	keyring->count++;
	return 0;
}

static int parse(struct keyring *keyring, char *text, struct value_text *why)
{
	int refusal = 0;

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	for (unsigned int number = 1; text && !refusal; number++)
		refusal = parse_line(keyring, strsep(&text, "\n"), number, why);
	if (!refusal && !keyring->count)
		return refuse(REFUSAL_KEY_FILE_INVALID, why, "it has no key; " HOW_TO_MAKE);
	return refusal;
}

static int refuse_unreadable(struct value_text *why)
{
	int error = errno;

	return refuse(error == ENOENT ? REFUSAL_KEY_FILE_MISSING : REFUSAL_KEY_FILE_UNREADABLE, why,
		      "cannot read it: %s%s", strerror(error),
		      error == EACCES ? "; it must belong to the user that rdmad runs as" : "");
}

static int read_text(int fd, char text[KEY_FILE_SIZE_MAX + 1], struct value_text *why)
{
	struct stat status;
	ssize_t size;

	if (fd < 0 || fstat(fd, &status))
		return refuse_unreadable(why);
	if (!S_ISREG(status.st_mode))
		return refuse(REFUSAL_KEY_FILE_INVALID, why, "it is not a regular file");
	if (status.st_mode & (S_IRWXG | S_IRWXO))
		return refuse(REFUSAL_KEY_FILE_OPEN, why,
			      "its mode, %04o, gives other users access; run chmod 600 on it, and "
			      "replace the key if they may have read it",
			      status.st_mode & ALLPERMS);
	size = read(fd, text, KEY_FILE_SIZE_MAX + 1);
	if (size < 0)
		return refuse_unreadable(why);
	if (size > KEY_FILE_SIZE_MAX)
		return refuse(REFUSAL_KEY_FILE_INVALID, why, "it is larger than 4 KiB");
	if (memchr(text, '\0', size))
		return refuse(REFUSAL_KEY_FILE_INVALID, why,
			      "it has a NUL byte, as UTF-16 and binary files do; " HOW_TO_MAKE);
	text[size] = '\0';
	return 0;
}

void key_file_load(struct config *config, struct config_errors *errors)
{
	struct keyring *keyring = &config->keyring;
	char text[KEY_FILE_SIZE_MAX + 1];
	struct value_text why = { "" };
	int fd, refusal;

	explicit_bzero(keyring, sizeof(*keyring));
	if (!config->key_file[0])
		return;
	/* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
	fd = open(config->key_file, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	refusal = read_text(fd, text, &why);
	if (!refusal)
		refusal = parse(keyring, text, &why);
	explicit_bzero(text, sizeof(text));
	if (fd >= 0)
		close(fd);
	if (!refusal)
		return;
	explicit_bzero(keyring, sizeof(*keyring));
	keyring->refusal = refusal;
	config_errors_add(errors, "%s: [access] key_file: %s: %s",
			  key_origin(key_find("access", "key_file"), config)->text,
			  config->key_file, why.text);
}

bool keyring_is_required(const struct keyring *keyring)
{
	return keyring->count || keyring->refusal;
}

const struct shared_key *keyring_find(const struct keyring *keyring, const uint8_t id[KEY_ID_SIZE])
{
	for (unsigned int i = 0; i < keyring->count; i++)
		if (!memcmp(keyring->keys[i].id, id, KEY_ID_SIZE))
			return &keyring->keys[i];
	return NULL;
}

struct key_id_text key_id_format(const uint8_t id[KEY_ID_SIZE])
{
	struct key_id_text out = { "" };

	for (size_t i = 0; i < KEY_ID_SIZE; i++)
		TEXT_APPEND(out.text, "%02x", id[i]);
	return out;
}
