/* Reads the configuration again, checks that it can be applied, and applies it. See reload.h. */
#include "daemon/reload.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/config/key_file.h"
#include "daemon/config/value.h"
#include "daemon/core/common/rails.h"
#include "daemon/core/connection/connection.h"
#include "daemon/core/connection/plain.h"
#include "daemon/core/path/choice.h"
#include "daemon/core/path/watch.h"
#include "daemon/io/blocking_call.h"
#include "daemon/io/rdma/devices.h"
#include "daemon/io/rdma/port_scan.h"
#include "daemon/io/tcp_stream.h"
#include "daemon/log/log.h"
#include "daemon/monitor/http.h"

struct reload {
	struct daemon *daemon;
	struct event *hangup;
	struct list waiting, served; /* waiters for the next read; for the current one */
	bool running, wanted;
	struct blocking_call call;

	/* Only the thread may touch these while it runs. */
	struct config_source source;
	struct config fresh;
	struct config_errors config_errors;
};

static const struct log_kind reloaded = { "config.reloaded", LOG_INFO,
					  "16dd29c66a914f95ae96d0a9b19e0ceb" };
static const struct log_kind config_error = { "config.mistake", LOG_ERR,
					      "852aaad1bbfa4488a780cb105ff51397" };

void reload_log_config_errors(const struct config_errors *config_errors)
{
	for (unsigned int i = 0; i < MIN(config_errors->count, CONFIG_ERRORS_MAX); i++)
		log_as(&config_error, "%s", config_errors->text[i]);
	if (config_errors->count > CONFIG_ERRORS_MAX)
		log_as(&config_error, "and %u more errors; correct those above first",
		       config_errors->count - CONFIG_ERRORS_MAX);
}

void reload_log_keyring(const struct keyring *keyring)
{
	if (keyring->refusal)
		log_line("refusing every peer until the key file is corrected and reloaded");
	for (unsigned int i = 0; i < keyring->count; i++)
		log_line("peers may authenticate with the key whose id is %s",
			 key_id_format(keyring->keys[i].id).text);
}

static void read_files(struct blocking_call *call)
{
	struct reload *reload = owner_of(call, struct reload, call);

	config_load(&reload->fresh, &reload->source, &reload->config_errors);
	config_find_admin_group(&reload->fresh, &reload->config_errors);
	key_file_load(&reload->fresh, &reload->config_errors);
	config_load_watched_hosts(&reload->fresh, &reload->config_errors);
}

/* Returns the rail that a connection uses, is being opened on, or must recover on, or NULL. */
static const struct rail *rail_needed_by(const struct connection *conn)
{
	const struct address *local = &conn->binding.local;
	bool between_rails = connection_is(conn, AWAITING_QP) && !conn->plain && !conn->handshake &&
			     choice_may_move(&conn->params, &conn->binding);

	if (connection_is(conn, IN(CONN_CLOSED) | IN(CONN_LOOKING_UP) | IN(CONN_UNMATCHED)) ||
	    between_rails)
		return NULL;
	if (conn->path)
		local = &conn->path->local;
	else if (conn->plain && conn->plain->step >= PLAIN_PREPARE)
		local = &conn->plain->rail.address;
	return rails_find(&conn->core->inventory.rails, local);
}

/* A reload must not harm a working connection, so it may not exclude a rail that one needs. */
static void check_rails_in_use(struct reload *reload)
{
	list_each(conn, &reload->daemon->core->connections, struct connection, node) {
		const struct rail *rail = rail_needed_by(conn);

		/* A port that was already excluded keeps its connections either way. */
		if (!rail || port_scan_uses_port(&reload->fresh, rail->device, rail->port) ||
		    !port_scan_uses_port(reload->daemon->config, rail->device, rail->port))
			continue;
		config_errors_add(&reload->config_errors,
				  "[devices] would exclude %s:%u, which carries connections; "
				  "move them with rdmactl drain, or close them, first",
				  rail->device, rail->port);
		return;
	}
}

static void move_metrics_listener(struct reload *reload)
{
	const struct endpoint *endpoint = &reload->fresh.metrics;
	int error = http_listen(reload->daemon, endpoint);

	if (error)
		config_errors_add(&reload->config_errors,
				  "%s: [metrics] listen: cannot listen on %s: %s",
				  key_origin(key_find("metrics", "listen"), &reload->fresh)->text,
				  endpoint_format(endpoint).text, strerror(-error));
}

void reload_apply_watch(struct daemon *daemon)
{
	const struct host_list *hosts = &daemon->config->watched_hosts;
	int error = watch_set_hosts(daemon->core, hosts->names, hosts->count);

	if (error)
		log_error(error, "cannot watch all the hosts of [watch]; reload to try again");
	else if (hosts->count)
		log_line("hosts to watch: %zu", hosts->count);
}

static bool hosts_differ(const struct host_list *old, const struct host_list *new)
{
	for (size_t i = 0; i < MIN(old->count, new->count); i++)
		if (strcmp(old->names[i], new->names[i]) != 0)
			return true;
	return old->count != new->count;
}

bool reload_changes(const struct key *key, const struct config *old, const struct config *new)
{
	if (key->type == VALUE_HOSTS && hosts_differ(&old->watched_hosts, &new->watched_hosts))
		return true;
	return !value_equal(key, old, new) ||
	       (key == key_find("access", "key_file") &&
		memcmp(old->keyring.keys, new->keyring.keys, sizeof(new->keyring.keys)) != 0);
}

static void log_changes(const struct config *old, const struct config *new)
{
	unsigned int changes = 0;

	for (const struct key *key = keys; key < keys + key_count; key++) {
		size_t count = value_count(key, new);

		if (!reload_changes(key, old, new))
			continue;
		changes++;
		log_line("[%s] %s = %s%s", key->section, key->name,
			 count ? value_format(key, new, 0).text : "", count > 1 ? ", ..." : "");
	}
	log_as(&reloaded, "reloaded the configuration; keys changed: %u", changes);
}

static void finish(struct reload *reload)
{
	struct daemon *daemon = reload->daemon;
	struct reload_waiter *waiter;
	bool same_allow;

	if (!reload->config_errors.count)
		check_rails_in_use(reload);
	if (!reload->config_errors.count)
		move_metrics_listener(reload);
	while ((waiter = list_pop(&reload->served, struct reload_waiter, node)))
		waiter->done(waiter, &reload->config_errors, daemon->config, &reload->fresh);
	daemon->reload_refused = reload->config_errors.count;
	if (reload->config_errors.count) {
		reload_log_config_errors(&reload->config_errors);
		log_as(&config_error, "the reload failed; the old settings stay in force");
		host_list_clear(&reload->fresh.watched_hosts);
		return;
	}
	reload_log_keyring(&reload->fresh.keyring);
	log_changes(daemon->config, &reload->fresh);
	same_allow = value_equal(key_find("access", "allow"), daemon->config, &reload->fresh);
	host_list_clear(&daemon->config->watched_hosts);
	*daemon->config = reload->fresh;
	reload->fresh.watched_hosts = (struct host_list){ 0 };
	core_configure(daemon->core, &daemon->config->settings);
	tcp_streams_apply_keyring(daemon);
	if (!same_allow)
		peer_sockets_apply_allow(daemon->core);
	reload_apply_watch(daemon);
	devices_rescan(daemon);
}

static void begin(struct reload *reload)
{
	int error;

	if (reload->running || !reload->wanted)
		return;
	reload->wanted = false;
	reload->config_errors.count = 0;
	list_move_all(&reload->served, &reload->waiting);
	error = blocking_call_start(reload->daemon, &reload->call);
	reload->running = !error;
	if (!error)
		return;
	config_errors_add(&reload->config_errors,
			  "cannot start a thread to read the configuration: %s", strerror(-error));
	finish(reload);
}

static void on_finished(struct blocking_call *call)
{
	struct reload *reload = owner_of(call, struct reload, call);

	reload->running = false;
	finish(reload);
	begin(reload);
}

void reload_request(struct daemon *daemon, struct reload_waiter *waiter)
{
	if (waiter)
		list_append(&daemon->reload->waiting, &waiter->node);
	daemon->reload->wanted = true;
	begin(daemon->reload);
}

static void on_hangup(evutil_socket_t number UNUSED, short what UNUSED, void *daemon)
{
	reload_request(daemon, NULL);
}

int reload_start(struct daemon *daemon)
{
	struct reload *reload = calloc(1, sizeof(*reload));

	if (!reload)
		return log_error(-ENOMEM, "cannot set up configuration reloads");
	daemon->reload = reload;
	reload->daemon = daemon;
	reload->source = *daemon->config_source;
	list_init(&reload->waiting);
	list_init(&reload->served);
	reload->call = (struct blocking_call){ .run = read_files, .done = on_finished };
	reload->hangup = evsignal_new(daemon->base, SIGHUP, on_hangup, daemon);
	if (!reload->hangup || event_add(reload->hangup, NULL))
		return log_error(-ENOMEM, "cannot set up configuration reloads");
	return 0;
}

void reload_stop(struct daemon *daemon)
{
	struct reload *reload = daemon->reload;

	if (!reload)
		return;
	daemon_unwatch(reload->hangup);
	/* A thread that is still reading the files needs the memory until the process ends. */
	if (!reload->running)
		free(reload);
}
