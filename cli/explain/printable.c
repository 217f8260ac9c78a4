/* Implements printable_copy() with ICU, because mbrtowc() follows the locale and JSON must not. */
#include "cli/explain/printable.h"

#include <stdbool.h>
#include <string.h>
#include <unicode/uchar.h>
#include <unicode/utf8.h>

static bool is_printable(UChar32 c)
{
	return c >= 0 && !(U_GET_GC_MASK(c) & (U_GC_CC_MASK | U_GC_ZL_MASK | U_GC_ZP_MASK)) &&
	       !u_hasBinaryProperty(c, UCHAR_BIDI_CONTROL);
}

char *printable_copy(char *to, size_t size, const char *from)
{
	int32_t length = strnlen(from, INT32_MAX);
	size_t used = 0;

	for (int32_t i = 0; i < length;) {
		UChar32 c;

		U8_NEXT(from, i, length, c);
		if (!is_printable(c))
			c = '?';
		if (used + U8_LENGTH(c) >= size)
			break;
		U8_APPEND_UNSAFE(to, used, c);
	}
	to[used] = '\0';
	return to;
}
