#!/bin/sh
# Installs trtmon as docs/deployment.md says, and boots it under a real systemd, with no network.
# Needs root, and Debian's mmdebstrap and systemd-container.
set -eu
cd "$(dirname "$0")/../../.."
. tests/deploy/manual/common.sh
make_root systemd,dbus,curl

mkdir "$root/source"
cp -r LICENSE README.md pyproject.toml trtmon "$root/source"
chroot "$root" /usr/bin/python3 -m venv /opt/trtmon
chroot "$root" /opt/trtmon/bin/pip install --quiet /source
units=$root/etc/systemd/system
install -Dm644 systemd/trtmon.sysusers "$root/etc/sysusers.d/trtmon.conf"
install -Dm644 systemd/trtmon.tmpfiles "$root/etc/tmpfiles.d/trtmon.conf"
install -Dm644 systemd/trtmon.service "$units/trtmon.service"
install -Dm644 systemd/worker.conf "$units/ranker.service.d/trtmon.conf"
systemd-sysusers --root="$root"

# The worker's Python lacks trtmon, and its user is made up at each start.
echo "$WORKER" >"$root/srv/worker.py"
printf '[Service]\nDynamicUser=yes\nExecStart=/usr/bin/python3 /srv/worker.py\n' >"$units/ranker.service"
cp tests/deploy/manual/common.sh tests/deploy/manual/systemd-inside.sh "$root/srv"
cat >"$units/checks.service" <<UNIT
[Unit]
SuccessAction=exit
FailureAction=exit
[Service]
Type=oneshot
ExecStart=/bin/sh /srv/systemd-inside.sh
StandardOutput=file:/srv/result
UNIT

timeout --kill-after=10 300 systemd-nspawn --quiet --register=no --keep-unit --private-network --console=read-only \
    --directory="$root" --boot -- --unit=checks.service >"$work/console" || tail "$work/console"
cat "$root/srv/result"
grep -qx passed "$root/srv/result"
