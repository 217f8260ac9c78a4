rdmactl(1)

# NAME

rdmactl - show, control and diagnose RDMA connections

# SYNOPSIS

*rdmactl* _command_ [_option_...] [_argument_...]

# DESCRIPTION

*rdmactl* talks to *rdmad*(8) on this host. Users see and change their own
connections and listeners. Root and the admin group see and change all of them.
A connection's _id_ may be shortened to any unique prefix.

Every command takes *--help*, and *--json* (*-j*) for output that programs can
read. Later versions add keys, and remove none.

# COMMANDS

## status [--watch] [--closed [--since TIME]] [FILTER...]

List connections and listeners. For a managed or adopted connection, the list
has the bytes sent and received, the outstanding sends, and the age of the
oldest. Exits with 1 if a connection is blocked, stalled or recovering, if an
adopted QP that cannot be healed has failed, or if the daemon cannot use its key
file. With *--watch* (*-w*),
show the list again every second; on a terminal, as much as fits, with troubled
connections first.

With *--closed* (*-c*), list the connections that have closed lately, or with
*--since* (*-S*) those that have closed since _TIME_, as under *events*. Exits
with 1 if a failure closed one of them.

Filters limit the list, and with it the exit status. *--process* (*-p*) takes a
process's name or pid, *--peer* (*-P*) a host's name or address, and *--device*
(*-d*) a local device. A connection must pass all that are given.

## show ID

Show one connection in full, also one that has closed lately. Exits with 1
unless it is ready.

## devices [--test [DEVICE]]

List RDMA ports and their addresses. Exits with 1 if none can be used.

With *--test*, test each device, or _DEVICE_, between QPs of this process, and
report how it behaves in what verbs leaves open. This needs no daemon and no
privilege, and sends nothing to another host. It takes a few seconds for each
device, and raises some of its error counters. The report holds no address or
host name. Exits with 1 if no device could be tested, if a test could not run,
or if a device lacks something that the library relies on.

## peers

List other daemons and the paths to them. Exits with 1 if a path is down, or a
host of *[watch]* in *rdmad.conf*(5).

## events [--snapshot | --since TIME] [--follow] [FILTER...]

Print events as they happen. *--snapshot* (*-s*) starts with the present state,
and *--follow* (*-f*) continues after a restart of the daemon.

With *--since* (*-S*), print the events that the daemon has kept from _TIME_ on,
and exit, or with *--follow* go on. _TIME_ is a time ago, such as 90s, 10min or
2d, or a time such as 14:30, today, yesterday, 2026-01-31 or
2026-01-31T14:30:00Z. It is local unless it has a zone. If the daemon's history
begins later, a line on standard error says so.

*--process* (*-p*), *--peer* (*-P*) and *--device* (*-d*) are as under *status*.

## ping HOST [--count N] [--timeout SECONDS]

Time a small and a full-size RDMA WRITE between each rail and its counterpart at
the host, both ways.
*--count* (*-c*) is the number of rounds, and *--timeout* (*-W*) limits each.
Exits with 1 if any WRITE fails.

## reconnect ID | --all

Replace the QPs of one connection, or with *--all* (*-a*) of each that you can
see, as after a fault. The old QPs stay until the peer's daemon answers, and the
command does not wait for that. Exits with 1 if one was not ready. A
connection accepted from a plain peer is left alone, and counts as not ready.

## drain DEVICE [--undo] [--timeout SECONDS]

Move every connection off a device, and keep new ones off it where they have a
choice, until *--undo* (*-u*) or a reboot. It waits for 10 s, or for *--timeout*
(*-t*), and names those that could not move. Exits with 1 if there are any.

## run [--give-up TIME] [--] PROGRAM [ARGUMENT...] | --env

Run an RDMA program that was not written for rdmad, so that its RC connections
are shown by *status* and healed after a fault. Healing needs *rdmad*(8) on both
hosts, and the programs at both ends to be run this way. Without that, the
program runs as it would alone.

*rdmactl* puts librdmad-preload.so first in *LD_PRELOAD* and replaces itself
with _PROGRAM_, so signals and the exit status are the program's, and its
children are covered. Options after _PROGRAM_ are the program's. Exits with 127
if _PROGRAM_ is not found, and with 126 if it cannot be executed. The loader
does not preload into a program that is linked statically, is set-user-ID or
set-group-ID, or has file capabilities.

*--give-up* (*-g*) is the longest outage to ride out, from 1ms to 24h, such as
30s or 5min. After that the program gets an ordinary verbs error. The default is
*RDMAD_GIVE_UP_MS* if that is set, and otherwise 2min.

*--env* (*-e*) runs nothing, and prints the variables as _NAME_=_value_ lines,
for a launcher, a systemd *EnvironmentFile* or a container. The library's folder
must have the same path wherever they are used. For example, with Open MPI:

	mpirun $(rdmactl run --env | sed 's/^/-x /') ./solver

## pipe --listen PORT | HOST PORT

Copy standard input at the dialling end to standard output at the end with
*--listen* (*-l*), over a managed connection, through any outage. Exits with 0 only if
every byte was written, and the two ends' XXH3-128 hashes of the bytes agree.
The listener writes as it receives, so discard its output after a failure. If
the other end is too old to hash, it says on standard error that the copy was
not checked; in a JSON summary, *checked* is false instead.

## health [--reset]

Say in one line, within a second, whether this node is fit for a job. Exits with
1 if a port is down, slow, flapping or missing, or if the daemon does not answer.
A peer's fault does not count. Ports are compared with *[health]* in
*rdmad.conf*(5), or else with what they have been before. *--reset* (*-r*)
first forgets that history, which only root and the admin group may do.

## doctor [HOST] | --hosts LIST | --save FILE | --compare FILE FILE

Check this host's RDMA setup, and say how to fix what is wrong. It changes
nothing and needs no daemon. With _HOST_, check both hosts and probe each pair
of rails, within 15 seconds; that needs rdmad on _HOST_, and rdmad or root here.
*--save* (*-s*) also writes the host's facts to a file, and *--compare* (*-c*)
checks whether two saved hosts fit together. Exits with 1 if it finds an error
or a warning.

*--hosts* (*-H*) has the daemons of all the hosts in _LIST_ examine each other in
pairs, in at most four rounds. It names the guilty hosts and ports, and the ports
that differ from their counterparts. _LIST_ has names with commas, Slurm's
ranges such as gpu[001-128], or @_FILE_. It needs rdmad on those hosts and here,
and is for root and the admin group.

## explain [FILE...] | CODE

Find the first RDMA error in logs or on standard input, decode it, and say what
to run next; or decode a code such as 12 or RETRY_EXC_ERR. It needs no daemon.
Given many ranks' logs, it orders their errors by time and names the host or
device that the first failures share. Exits with 1 if the logs hold an error, or
lines that look like RDMA failures.

## metrics

Print the daemon's metrics in Prometheus's text format.

## reload

Make the daemon read *rdmad.conf*(5) again, wait until it is applied, and list
the keys that changed. Only root and the admin group may reload. If the
configuration has an error, the old settings stay and the command exits with 1.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off.

*RDMAD_GIVE_UP_MS*
	The give-up time of *run*, in milliseconds.

*RDMAD_RUN_DIR*
	The folder of the daemon's sockets, in place of /run/rdmad.

# FILES

_libdir_/rdmad/librdmad-preload.so, _libdir_/rdmad/librdmad-adopt.so
	The libraries of *run*. The first needs only libc, and loads the second when
	the program opens an RDMA device. Their path cannot have a space, a colon or
	a dollar sign.

/usr/share/rdmad/rdmad.schema.json
	The JSON Schema of *events* and *status*.

/usr/share/rdmad/rdmad.rules.yml
	Alert rules for Prometheus.

/usr/share/rdmad/slurm-health.sh, /usr/share/rdmad/node-problem-detector.json
	These run *health* for Slurm and for Kubernetes.

# EXIT STATUS

0 on success, 1 if the command failed or found a problem, 2 after wrong usage,
and 3 if no daemon answers, for which *health* gives 1.
Once *run* has started its program, the status is
the program's.

# SEE ALSO

*rdmad*(8), *rdmad.conf*(5), *rdmaclient*(7)
