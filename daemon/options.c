/* Parses rdmad's options, and implements --check-config. See options.h. */
#include "daemon/options.h"

#include <getopt.h>
#include <stdlib.h>

#include "daemon/config/key_file.h"
#include "daemon/log/log.h"
#include "daemon/reload.h"
#include "lib/base/system.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: rdmad [OPTION...]\n"
	"Brokers RDMA reliable connections for this host, and heals them. Runs in the foreground.\n"
	"\n"
	"  --config FILE     read FILE and FILE.d/*.conf, not " CONFIG_FILE "\n"
	"  --check-config    print the merged configuration, or its errors, and exit\n"
	"  --handshake WAY   how QPs are connected on RoCE: auto, cm or direct\n"
	"  --force-fallback  resume managed connections without trusting the device's PSN\n"
	"  --version         print the version\n"
	"  --help            print this\n"
	"\n"
	"Its sockets are in " RUN_FOLDER ", or in $RDMAD_RUN_DIR. Peers use TCP port 918.\n";

static int parse(int argc, char **argv, struct config_source *source, bool *check_only)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "check-config", no_argument, NULL, 'k' },
		{ "handshake", required_argument, NULL, 's' },
		{ "force-fallback", no_argument, NULL, 'f' },
		{ "version", no_argument, NULL, 'V' },
		{ "help", no_argument, NULL, 'h' },
		{ 0 },
	};
	int option;

	while ((option = getopt_long(argc, argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 'c':
			source->file = optarg;
			break;
		case 'k':
			*check_only = true;
			break;
		case 's':
			source->handshake = optarg;
			break;
		case 'f':
			source->force_fallback = "yes";
			break;
		case 'h':
		case 'V':
			fputs(option == 'h' ? usage : "rdmad " RDMAD_VERSION "\n", stdout);
			return EXIT_SUCCESS;
		default:
			return EXIT_USAGE;
		}
	}
	if (optind == argc)
		return OPTIONS_RUN;
	log_line("unexpected argument \"%s\"; see rdmad --help", argv[optind]);
	return EXIT_USAGE;
}

static int load(const struct config_source *source, bool check_only, struct config *config,
		struct config_errors *errors, bool *lacks_group)
{
	config_init(config);
	config_override(config, source, errors);
	if (errors->count)
		return EXIT_USAGE;
	config_load(config, source, errors);
	if (errors->count)
		return EXIT_FAILURE;
	config_find_admin_group(config, errors);
	*lacks_group = errors->count;
	key_file_load(config, errors);
	config_load_watched_hosts(config, errors);
	/*
	 * A name service that is down at boot must not keep the daemon from starting. Nor does a
	 * bad file of hosts, which are then not watched, or a bad key file: the daemon then refuses
	 * its peers, and tells them and its users why.
	 */
	if (!check_only)
		return OPTIONS_RUN;
	if (errors->count)
		return EXIT_FAILURE;
	config_print(config, stdout);
	return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int options_read(int argc, char **argv, struct config_source *source, struct config *config)
{
	struct config_errors errors = { 0 };
	bool check_only = false, lacks_group = false;
	int status = parse(argc, argv, source, &check_only);

	if (status != OPTIONS_RUN)
		return status;
	status = load(source, check_only, config, &errors, &lacks_group);
	reload_log_config_errors(&errors);
	if (status == OPTIONS_RUN)
		reload_log_keyring(&config->keyring);
	if (status == OPTIONS_RUN && lacks_group)
		log_line(
			"starting without the admin group; only root can administer rdmad until a reload finds the group");
	return status;
}
