#!/bin/sh
# A HealthCheckProgram for Slurm. It drains this node while rdmactl health finds it unfit, and
# resumes it afterwards. It leaves alone a node that has been given any other reason.
PATH=${PATH:+$PATH:}/usr/local/bin:/usr/bin:/bin
node=${SLURMD_NODENAME:-$(hostname -s)}

reason=$(sinfo --noheader --Node --all --nodes="$node" --format=%E) || exit
reason=$(printf '%s\n' "$reason" | head -n 1)
case $reason in
none | 'rdmad: '*) ;;
*) exit 0 ;;
esac

# The second try rides out a restart of rdmad.
if verdict=$(rdmactl health) || { sleep 2 && verdict=$(rdmactl health); }; then
	[ "$reason" = none ] || scontrol update NodeName="$node" State=RESUME
elif [ "$reason" != "rdmad: $verdict" ]; then
	scontrol update NodeName="$node" State=DRAIN Reason="rdmad: $verdict"
fi
