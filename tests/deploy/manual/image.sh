#!/bin/sh
# Builds deploy/Dockerfile on a Debian base and runs it, with no container engine and no registry.
# Needs root, and Debian's mmdebstrap, buildah and iproute2.
set -eu
cd "$(dirname "$0")/../../.."
. tests/deploy/manual/common.sh
make_root ca-certificates

buildah() { command buildah --root "$work/storage" --runroot "$work/state" --storage-driver vfs "$@"; }
base=$(buildah from scratch)
buildah add --quiet "$base" "$root" /
buildah commit --quiet --rm "$base" base >/dev/null
buildah bud --quiet --pull-never --isolation chroot --build-arg BASE=base --file deploy/Dockerfile --tag trtmon .
container=$(buildah from --pull-never trtmon)
image=$(buildah mount "$container")
echo "the image adds $(du -sm "$image/opt/trtmon" | cut -f1) MiB to its base"

# The image listens on every interface, so it gets a network that has only loopback.
unshare --net --pid --fork --kill-child --mount-proc sh -eu -s "$work" "$container" <<'INSIDE'
. tests/deploy/manual/common.sh
ip link set lo up
work=$1 container=$2
buildah() { command buildah --root "$work/storage" --runroot "$work/state" --storage-driver vfs "$@" </dev/null; }
run() { buildah run --isolation chroot --volume "$work/shared:/run/trtmon" "$container" -- "$@"; }
install -dm2777 "$work/shared"

check "the image's user is not root" test "$(run id -u)" = 10940
command=$(buildah inspect --type image --format '{{range .OCIv1.Config.Entrypoint}}{{.}} {{end}}{{range .OCIv1.Config.Cmd}}{{.}} {{end}}' trtmon)
run $command 2>"$work/daemon.log" &
run python3 -c "$WORKER" &
check "its default command serves a worker's counts" run python3 -c "$METRICS" 'trtmon_calls_total\{.*\} [1-9]'
check "trtmon probe works in it" run trtmon probe stuck_call
check "trtmon status works in it" run trtmon status
run trtmon demo --workers-only >/dev/null &
check "the chart's default workers run in it" run python3 -c "$METRICS" 'trtmon_gate_failing\{.*"stuck_call".*\} 1'
echo passed
INSIDE
