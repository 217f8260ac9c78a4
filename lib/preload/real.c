/*
 * Finds the real calls. RTLD_NEXT alone is not enough: it does not see a library that was loaded
 * with RTLD_LOCAL, as those of UCX and Python are.
 *
 * There is no lock, because a caller may be a constructor, which holds the loader's. Threads that
 * race store the same values.
 */
#include "lib/preload/real.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>

#include "lib/preload/loader.h"

struct library {
	const char *soname;
	const char *marker;  /* a function that every copy has, and the stub does not */
	const char *version; /* of its calls, unless later_versions has another */
	enum call first, end;
	void *_Atomic handle;
	_Atomic bool has_soname;
};

static struct library verbs = { .soname = "libibverbs.so.1",
				.marker = "ibv_get_device_name",
				.version = "IBVERBS_1.1",
				.end = (enum call)VERBS_CALL_COUNT };
static struct library cm = { .soname = "librdmacm.so.1",
			     .marker = "rdma_get_src_port",
			     .version = "RDMACM_1.0",
			     .first = (enum call)VERBS_CALL_COUNT,
			     .end = CALL_mlx5dv_init_obj };
static struct library mlx5 = { .soname = "libmlx5.so.1",
			       .marker = "mlx5dv_query_device",
			       .version = "MLX5_1.2",
			       .first = CALL_mlx5dv_init_obj,
			       .end = CALL_COUNT };

/* preload.map has the same versions. */
static const char *const later_versions[CALL_COUNT] = {
	[CALL_ibv_reg_mr_iova] = "IBVERBS_1.7",
	[CALL_ibv_reg_mr_iova2] = "IBVERBS_1.8",
	[CALL_ibv_reg_dmabuf_mr] = "IBVERBS_1.12",
};

#define CALL_NAME(result, name, parameters, arguments) #name,
static const char *const names[CALL_COUNT] = { ALL_CALLS(CALL_NAME) };

static void *_Atomic in_library[CALL_COUNT], *_Atomic next[CALL_COUNT];

enum call call_named(const char *name)
{
	enum call call = 0;

	while (call < CALL_COUNT && !names_equal(names[call], name))
		call++;
	return call;
}

struct object_query {
	unsigned int to_skip;
	char path[PATH_MAX];
};

static int copy_path(struct dl_phdr_info *object, size_t size, void *data)
{
	struct object_query *query = data;

	(void)size;
	if (query->to_skip--)
		return 0;
	snprintf(query->path, sizeof(query->path), "%s", object->dlpi_name);
	return 1;
}

/*
 * Finds a copy under another name, such as a Python wheel brings. Each object takes a pass of its
 * own, because dlopen() from inside dl_iterate_phdr() can deadlock. The first is the program.
 */
static void *open_object_with(const char *marker)
{
	struct object_query query;

	for (unsigned int i = 1; query.to_skip = i, dl_iterate_phdr(copy_path, &query); i++) {
		void *handle = dlopen(query.path, RTLD_LAZY | RTLD_NOLOAD);

		if (!handle)
			continue;
		if (loader_look_up(handle, marker, NULL))
			return handle;
		dlclose(handle);
	}
	return NULL;
}

static void *open_library(struct library *library)
{
	void *handle = library->handle;

	if (handle)
		return handle;
	/* The soname also matches a library that was loaded by its path. */
	handle = dlopen(library->soname, RTLD_LAZY | RTLD_NOLOAD);
	if (handle)
		library->has_soname = true;
	else
		handle = open_object_with(library->marker);
	if (handle)
		library->handle = handle;
	return handle;
}

static void resolve_call(struct library *library, void *handle, enum call call)
{
	const char *version = later_versions[call] ? later_versions[call] : library->version;
	void *newest = handle ? loader_look_up(handle, names[call], NULL) : NULL;
	void *exact = handle ? loader_look_up(handle, names[call], version) : NULL;
	void *later = loader_look_up(RTLD_NEXT, names[call], NULL);
	bool is_chained = later && later != newest;

	/* The later preload will look for the library with RTLD_NEXT. */
	if (is_chained && library->has_soname)
		dlopen(library->soname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
	in_library[call] = exact ? exact : newest;
	next[call] = is_chained ? later : in_library[call];
}

/* Resolves all of a library's calls at once, so that later calls do not use the loader. */
static void resolve_library_of(enum call wanted)
{
	struct library *library = wanted < verbs.end ? &verbs : wanted < cm.end ? &cm : &mlx5;
	struct loader_state state;
	void *handle;

	loader_save(&state);
	handle = open_library(library);
	for (enum call call = library->first; call < library->end; call++)
		resolve_call(library, handle, call);
	loader_restore(&state);
}

void *real_in_library(enum call call)
{
	if (!in_library[call])
		resolve_library_of(call);
	return in_library[call];
}

void *real_next(enum call call)
{
	if (!next[call])
		resolve_library_of(call);
	return next[call];
}

void *real_find_cm_call(const char *name)
{
	struct loader_state state;
	void *handle, *found;

	loader_save(&state);
	handle = open_library(&cm);
	found = loader_look_up(RTLD_NEXT, name, NULL);
	if (!found && handle)
		found = loader_look_up(handle, name, NULL);
	loader_restore(&state);
	return found;
}

bool real_verbs_have_soname(void)
{
	return real_in_library(CALL_ibv_open_device) && verbs.has_soname;
}
