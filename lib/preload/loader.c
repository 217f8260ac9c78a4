/* Finds the next dlsym() and dlvsym() by reading the symbol tables of the loaded objects. */
#include "lib/preload/loader.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>

bool names_equal(const char *a, const char *b)
{
	while (*a && *a == *b)
		a++, b++;
	return *a == *b;
}

static const struct link_map *object_at(const void *address)
{
	void *object = NULL;
	Dl_info info;

	return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) ? object : NULL;
}

bool loader_is_main_program(const void *address)
{
	const struct link_map *object = object_at(address);

	return object && !object->l_prev;
}

#ifdef HAVE_LOOKUP_HOOKS

/* The start of DT_GNU_HASH. The buckets follow the filter, and the hashes follow the buckets. */
struct gnu_hash {
	uint32_t bucket_count, first_symbol, filter_words, filter_shift;
	uint64_t filter[];
};

static const void *dynamic_table(const struct link_map *object, Elf64_Sxword tag)
{
	for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++) {
		Elf64_Addr address = entry->d_un.d_ptr;

		/* The loader relocates the entries only if they are writable. */
		if (entry->d_tag == tag)
			return (void *)(address < object->l_addr ? object->l_addr + address
								 : address);
	}
	return NULL;
}

static void *function_in(const struct link_map *object, const char *name)
{
	const struct gnu_hash *table = dynamic_table(object, DT_GNU_HASH);
	const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
	const char *names = dynamic_table(object, DT_STRTAB);
	const uint32_t *buckets, *hashes;
	uint32_t hash = 5381;

	if (!table || !symbols || !names || !table->bucket_count)
		return NULL;
	buckets = (const uint32_t *)(table->filter + table->filter_words);
	hashes = buckets + table->bucket_count;
	for (const char *letter = name; *letter; letter++)
		hash = hash * 33 + (unsigned char)*letter;
	for (uint32_t i = buckets[hash % table->bucket_count]; i; i++) {
		if (symbols[i].st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
		    names_equal(names + symbols[i].st_name, name))
			return (void *)(object->l_addr + symbols[i].st_value);
		if (hashes[i - table->first_symbol] & 1) /* the last of its bucket */
			break;
	}
	return NULL;
}

/* The search ends at libc or libdl, so it meets only objects that are never unloaded. */
static void *next_function(const char *name)
{
	const struct link_map *stub = object_at(next_function);
	void *found = NULL;

	for (const struct link_map *at = stub->l_next; at && !found; at = at->l_next)
		found = function_in(at, name);
	/* LD_PRELOAD may name libc before the stub. */
	for (const struct link_map *at = stub->l_prev; at && !found; at = at->l_prev)
		found = function_in(at, name);
	return found;
}

void *loader_next_lookup(bool versioned)
{
	static void *_Atomic next[2];

	if (!next[versioned])
		next[versioned] = next_function(versioned ? "dlvsym" : "dlsym");
	return next[versioned];
}

#else

void *loader_next_lookup(bool versioned)
{
	return versioned ? (void *)dlvsym : (void *)dlsym;
}

#endif

void *loader_look_up(void *handle, const char *name, const char *version)
{
	void *next = loader_next_lookup(version);
	/* volatile prevents a tail call, which could make RTLD_NEXT start at another object. */
	void *volatile found = version ? ((__typeof__(dlvsym) *)next)(handle, name, version)
				       : ((__typeof__(dlsym) *)next)(handle, name);

	return found;
}

void loader_save(struct loader_state *state)
{
	const char *error;

	state->error_number = errno;
	error = dlerror();
	snprintf(state->error, sizeof(state->error), "%s", error ? error : "");
}

void loader_restore(const struct loader_state *state)
{
	/* Nothing sets dlerror()'s text, but a failed lookup quotes the name that it was given. */
	if (state->error[0])
		loader_look_up(RTLD_NEXT, state->error, NULL);
	else
		dlerror();
	errno = state->error_number;
}
