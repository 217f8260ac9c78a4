/* The stub's own definitions of the calls. */
#pragma once

#include "lib/preload/real.h"

void *stub_function(enum call call);
