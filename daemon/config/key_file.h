/*
 * The shared key file, which [access] key_file names. It has one key a line, as 64 hexadecimal
 * digits, and two keys while one replaces the other. Only its owner may have access to it.
 */
#pragma once

#include "daemon/config/config.h"

/*
 * Fills in config->keyring, and can block. If the file cannot be used, that is one error, and the
 * keyring has no key and a refusal. No error shows anything of the file's contents.
 */
void key_file_load(struct config *config, struct config_errors *errors);

/* Whether peers must authenticate, which is also so if the file cannot be used. */
bool keyring_is_required(const struct keyring *keyring);
const struct shared_key *keyring_find(const struct keyring *keyring, const uint8_t id[KEY_ID_SIZE]);

struct key_id_text {
	char text[2 * KEY_ID_SIZE + 1];
};

struct key_id_text key_id_format(const uint8_t id[KEY_ID_SIZE]);
