/* The interface between main.c and rdmactl's commands, and the exit statuses that they share. */
#pragma once

enum exit_status {
	EXIT_FINE = 0,
	EXIT_NOT_FINE = 1,
	EXIT_USAGE = 2,
	EXIT_NO_DAEMON = 3,
};

struct command {
	const char *name;
	const char *summary;
	/* argv[0] is the command's name. Returns an enum exit_status. */
	int (*run)(int argc, char **argv);
};

extern const struct command command_devices, command_doctor, command_drain, command_events,
	command_health, command_metrics, command_peers, command_ping, command_pipe,
	command_reconnect, command_reload, command_run, command_show, command_status;
