/* UTF-8 is decoded here because mbrtowc() follows the locale, and the JSON must not. */
#include "cli/explain/printable.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Returns the character's length, or 0 if it is not valid. */
static size_t decode(const unsigned char *at, uint32_t *character)
{
	static const uint32_t smallest[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length;
	uint32_t c = at[0];

	if (c < 0x80) {
		*character = c;
		return 1;
	}
	if (c < 0xc0 || c > 0xf4)
		return 0;
	length = c < 0xe0 ? 2 : c < 0xf0 ? 3 : 4;
	c &= 0x7fU >> length;
	for (size_t i = 1; i < length; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		c = c << 6 | (at[i] & 0x3f);
	}
	if (c < smallest[length] || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
		return 0;
	*character = c;
	return length;
}

static bool is_control(uint32_t c)
{
	return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200e || c == 0x200f ||
	       (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

char *printable_copy(char *to, size_t size, const char *from)
{
	size_t used = 0;

	while (*from) {
		uint32_t character = 0;
		size_t length = decode((const unsigned char *)from, &character);
		bool keep = length && !is_control(character);
		size_t written = keep ? length : 1;

		if (used + written >= size)
			break;
		memcpy(to + used, keep ? from : "?", written);
		used += written;
		from += length ? length : 1;
	}
	to[used] = '\0';
	return to;
}
