/* Reads the main file, its drop-ins and the files of hosts, and asks the name service for the admin
 * group. */
#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <grp.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/keys.h"
#include "lib/base/quantity.h"

#define FILE_SIZE_MAX (1 << 20)
#define DROP_INS_MAX 256
/* getgrnam_r() needs room for the name of every member. */
#define GROUP_ENTRY_MAX (16 << 20)

static void load_file(struct config *config, const char *path, bool optional,
		      struct config_errors *errors)
{
	FILE *file = fopen(path, "re");
	char *text = file ? malloc(FILE_SIZE_MAX + 1) : NULL;
	size_t size = text ? fread(text, 1, FILE_SIZE_MAX + 1, file) : 0;

	if (!text || ferror(file)) {
		if (errno != ENOENT || !optional)
			config_errors_add(errors, "%s: cannot read it: %s", path, strerror(errno));
	} else if (size > FILE_SIZE_MAX) {
		config_errors_add(errors, "%s: the file is larger than 1 MiB", path);
	} else if (memchr(text, '\0', size)) {
		config_errors_add(
			errors,
			"%s: the file has a NUL byte, as UTF-16 does; save it as UTF-8 text", path);
	} else {
		text[size] = '\0';
		config_parse(config, path, text, errors);
	}
	free(text);
	if (file)
		fclose(file);
}

static int is_drop_in(const struct dirent *entry)
{
	return !fnmatch("*.conf", entry->d_name, FNM_PERIOD);
}

static void load_drop_ins(struct config *config, const char *main_file,
			  struct config_errors *errors)
{
	char folder[PATH_MAX], path[PATH_MAX + NAME_MAX + 1];
	struct dirent **entries = NULL;
	int count;

	snprintf(folder, sizeof(folder), "%s.d", main_file);
	/* The daemon stays in the C locale, so alphasort() compares bytes. */
	count = scandir(folder, &entries, is_drop_in, alphasort);
	if (count < 0 && errno != ENOENT)
		config_errors_add(errors, "%s: cannot read it: %s", folder, strerror(errno));
	if (count > DROP_INS_MAX)
		config_errors_add(errors, "%s: there are more than %d drop-ins; merge some", folder,
				  DROP_INS_MAX);
	for (int i = 0; i < count; i++) {
		snprintf(path, sizeof(path), "%s/%s", folder, entries[i]->d_name);
		if (count <= DROP_INS_MAX)
			load_file(config, path, false, errors);
		free(entries[i]);
	}
	free(entries);
}

void config_load(struct config *config, const struct config_source *source,
		 struct config_errors *errors)
{
	const char *file = source->file ? source->file : CONFIG_FILE;

	config_init(config);
	load_file(config, file, !source->file, errors);
	load_drop_ins(config, file, errors);
	config_override(config, source, errors);
	config_derive(config);
	if (!errors->count)
		config_check(config, errors);
}

void config_load_watched_hosts(struct config *config, struct config_errors *errors)
{
	const char *origin = key_origin(key_find("watch", "hosts"), config)->text;
	const struct host_entries *entries = &config->watch;
	struct host_list_error error;

	for (uint32_t i = 0; i < entries->count; i++)
		if (host_list_parse(&config->watched_hosts, entries->text + entries->start[i],
				    &error))
			config_errors_add(errors, "%s: [watch] hosts: %s", origin, error.text);
	if (config->watched_hosts.count > WATCHED_HOSTS_MAX) {
		config_errors_add(
			errors,
			"%s: [watch] hosts: there are %zu hosts, and at most %d can be watched",
			origin, config->watched_hosts.count, WATCHED_HOSTS_MAX);
		host_list_clear(&config->watched_hosts);
	}
}

static int look_up_group(const char *name, gid_t *gid)
{
	struct group group, *found = NULL;
	int error = ERANGE;

	for (size_t size = 4096; error == ERANGE && size <= GROUP_ENTRY_MAX; size *= 4) {
		char *room = malloc(size);

		error = room ? getgrnam_r(name, &group, room, size, &found) : ENOMEM;
		free(room);
	}
	if (!found)
		return error ? -error : -ENOENT;
	*gid = group.gr_gid;
	return 0;
}

void config_find_admin_group(struct config *config, struct config_errors *errors)
{
	const char *origin = key_origin(key_find("access", "admin_group"), config)->text;
	const char *name = config->admin_group;
	uint64_t number;
	int error;

	if (!name[0])
		return;
	if (!quantity_parse(QUANTITY_NUMBER, name, &number) && number < NO_GROUP) {
		config->admin_gid = number;
		return;
	}
	error = look_up_group(name, &config->admin_gid);
	/* The default group exists only where the service has been installed. */
	if (error && origin[0])
		config_errors_add(errors,
				  "%s: [access] admin_group: cannot find the group \"%s\"%s%s",
				  origin, name, error == -ENOENT ? "" : ": ",
				  error == -ENOENT ? "" : strerror(-error));
}
