# shellcheck shell=sh
# The part of systemd.sh that runs in the booted system.
set -eu
. /srv/common.sh
trap 'journalctl --no-pager --output=cat --unit=trtmon --unit=ranker | tail -n 30; [ -z "$done" ] || echo passed' EXIT
done=

is() { [ "$(systemctl show --value --property="$2" "$1")" = "$3" ]; }
pid_of() { systemctl show --value --property=MainPID "$1"; }

systemctl start trtmon
curl --fail --silent --output /dev/null http://127.0.0.1:10940/-/ready
echo "ok: the daemon is ready when systemd says so"
check "its system calls are filtered" grep -q 'Seccomp:.2' "/proc/$(pid_of trtmon)/status"

systemctl start ranker
check "a worker of another user is counted" python3 -c "$METRICS" 'trtmon_calls_total\{.*"ranker".*\} [1-9]'
worker=$(pid_of ranker)

sleep 35
check "the watchdog leaves a healthy daemon alone" is trtmon NRestarts 0
systemctl kill --signal=STOP trtmon
check "the watchdog restarts a frozen daemon" is trtmon NRestarts 1
check "the new daemon sees the worker" python3 -c "$METRICS" 'trtmon_workers\{.*"live".*\} 1'

systemctl stop trtmon
check "the daemon stops cleanly" is trtmon Result success
check "the worker ran throughout" is ranker MainPID "$worker"
done=yes
