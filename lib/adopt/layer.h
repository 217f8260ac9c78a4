/* What every file of the adoption layer shares. */
#pragma once

#include "lib/preload/calls.h"

/* Set before any other function of the layer runs. */
extern const struct preload *preload;
