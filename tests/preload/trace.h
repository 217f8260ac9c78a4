/* Each fake prints the calls that reach it, so that a test can read a call's route. */
#pragma once

#include <stdio.h>

#include "lib/preload/calls.h"

#define FIRST_SIX(a, b, c, d, e, f, ...)                                                           \
	(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define NUMBERS(...) FIRST_SIX(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define TRACE(who, name, arguments) printf(who " " #name " %ld%ld%ld%ld%ld%ld\n", NUMBERS arguments)

/* What every call of the fake libraries returns. */
#define FAKE_RESULT 7
