#!/usr/bin/env bash
# A private single-node SLURM on loopback, for trying `dd-rl submit`. Needs Debian's slurm-wlm.
#
#   eval "$(scripts/local_slurm.sh start [DIR])"
#   scripts/local_slurm.sh stop [DIR]
#
# The node has two CPUs. Jobs in the partition `urgent` pre-empt and requeue those in `main`, the default,
# and after 40 s of grace those in `gentle`.
# The daemons take the ports LOCAL_SLURM_PORT (16817 by default) and the next, and write only in DIR.
set -euo pipefail

PATH=$PATH:/usr/sbin
dir=$(realpath -m "${2:-${TMPDIR:-/tmp}/dd-rl-slurm-$UID}")
port=${LOCAL_SLURM_PORT:-16817}
export SLURM_CONF=$dir/slurm.conf

fail() {
    echo "local_slurm.sh: $*" >&2
    exit 1
}

within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.2
    done
}

# A stale pid may have been reused, so the process must also name this folder.
running() { [[ -s $dir/$1.pid ]] && grep -qsF "$dir/" "/proc/$(<"$dir/$1.pid")/cmdline"; }
ended() { ! running "$1"; }
node_is_idle() { [[ $(sinfo --noheader --partition=main --format=%t) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }

configure() {
    local host=$1 address=$2 user memory
    user=$(id -un)
    memory=$(awk '/^MemTotal/ {print int($2 / 1024)}' /proc/meminfo)
    cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$host($address)
SlurmctldPort=$port
SlurmdPort=$((port + 1))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=$user
SlurmdUser=$user

# A requeued job waits for its credential to expire, which takes two minutes by default.
AuthInfo=socket=$dir/munge.socket,cred_expire=5
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
JobCompType=jobcomp/filetxt
JobCompLoc=$dir/jobs.log
MailProg=/bin/true

# No cgroups: memory is scheduled, and not enforced.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=$((memory / 2))
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
# Seconds from SIGTERM to SIGKILL; 30 by default.
KillWait=10

# The node is as declared, whatever the hardware.
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=$address CPUs=2 RealMemory=$memory
PartitionName=main Nodes=ALL PriorityTier=1 Default=YES
PartitionName=gentle Nodes=ALL PriorityTier=1 GraceTime=40
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
CONF
}

start() {
    local address daemon
    command -v slurmctld >/dev/null || fail "SLURM is missing; run: apt-get install slurm-wlm"
    [[ $dir =~ ^[[:alnum:]/._-]+$ ]] || fail "slurm.conf cannot hold the path $dir; choose a plainer one"
    # SLURM cannot be given an address to listen on. It takes that of the host's name.
    address=$(getent ahostsv4 "$HOSTNAME" | awk 'NR == 1 {print $1}') || true
    [[ $address == 127.* ]] || fail "$HOSTNAME resolves to ${address:-nothing}, and must resolve to loopback"
    for daemon in slurmd slurmctld munged; do
        ended $daemon || fail "already running in $dir; stop it first"
    done
    mkdir -p "$dir"
    [[ -O $dir && (-e $dir/munge.key || -z $(ls -A "$dir")) ]] || fail "$dir is in use; choose a new folder"
    chmod 700 "$dir"
    mungekey --create --force --keyfile="$dir/munge.key"
    mkdir -p "$dir/state" "$dir/spool"
    configure "${HOSTNAME%%.*}" "$address"

    trap stop EXIT
    # Without --force, munged refuses a socket that other users cannot reach.
    munged --force --key-file="$dir/munge.key" --socket="$dir/munge.socket" --pid-file="$dir/munged.pid" \
        --log-file="$dir/munged.log" --seed-file="$dir/munge.seed" --origin="$address" 2>"$dir/munged.err" ||
        fail "$(<"$dir/munged.err")"
    slurmctld -c -f "$SLURM_CONF" >&2
    slurmd -c -f "$SLURM_CONF" >&2
    within 30 node_is_idle || fail "the node did not come up; see the logs in $dir"
    trap - EXIT
    echo "export SLURM_CONF=$SLURM_CONF"
}

stop() {
    local daemon
    # Jobs would outlive the daemons.
    if running slurmctld && scancel --me; then
        within 40 queue_is_empty || echo "local_slurm.sh: some jobs have not ended" >&2
    fi
    for daemon in slurmd slurmctld munged; do
        if running $daemon; then
            kill "$(<"$dir/$daemon.pid")"
            within 20 ended $daemon || fail "$daemon did not end; its pid is in $dir/$daemon.pid"
        fi
    done
}

case ${1:-} in
start | stop) "$1" ;;
*) fail "usage: local_slurm.sh start|stop [DIR]" ;;
esac
