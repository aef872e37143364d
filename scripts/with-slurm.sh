#!/usr/bin/env bash
# Start a private one-node Slurm on loopback, run a command with it, then stop it.
# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
# Usage: scripts/with-slurm.sh snakemake --profile profiles/slurm
set -euo pipefail

# A new network namespace has only loopback, so the daemons are unreachable from outside.
if [ -z "${LCAPOSE_SLURM_ISOLATED:-}" ]; then
    LCAPOSE_SLURM_ISOLATED=1 exec unshare --net --mount "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo finds no IPv4 for Slurm

directory=$(mktemp -d)
daemons=()
stop_daemons() {
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$directory"
}
trap stop_daemons EXIT
chmod 755 "$directory"
mkdir "$directory/etc" "$directory/state" "$directory/spool"
head -c 1024 /dev/urandom >"$directory/munge.key"
chmod 600 "$directory/munge.key"

# The mount is private to this namespace. SLURM_CONF does not work: the plugin unsets it in jobs.
mount --bind "$directory/etc" /etc/slurm
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=lcapose
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$directory/munge.socket
StateSaveLocation=$directory/state
SlurmdSpoolDir=$directory/spool
SlurmctldPidFile=$directory/slurmctld.pid
SlurmdPidFile=$directory/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
MinJobAge=3600
NodeName=node NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(free -m | awk '/^Mem/ {print $2}')
PartitionName=all Nodes=node Default=YES State=UP
CONF

munged --foreground --force --key-file "$directory/munge.key" --socket "$directory/munge.socket" \
    --pid-file "$directory/munged.pid" --seed-file "$directory/munged.seed" 2>"$directory/munged.log" &
daemons+=($!)
sleep 1
slurmctld -D >"$directory/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N node >"$directory/slurmd.log" 2>&1 &
daemons+=($!)

for _ in $(seq 30); do
    if [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
tail "$directory"/*.log >&2
echo "Slurm did not start" >&2
exit 1
