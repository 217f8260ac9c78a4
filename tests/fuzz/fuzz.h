/* Helpers for the libFuzzer programs. Each defines fuzz_seeds() and LLVMFuzzerTestOneInput(). */
#pragma once

#include <stdbool.h>

#include "lib/base/util.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Called once. The seeds are made by the real encoders, so they follow the protocols. */
void fuzz_seeds(void);
/* Writes a seed into the first folder on the command line, if there is one. */
void seed_add(const void *bytes, size_t size);
void seed_add_text(const char *text);

#define ENSURE(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);
/* Returns whether the text has only printable ASCII, and newlines if they are allowed. */
bool is_plain(const char *text, size_t size, bool newlines);
