# shellcheck shell=sh
# Shared by the scripts in this folder, which need root and minutes, and so are not part of the test suite.

# Makes a small Debian system in $root, with the packages in $1, and removes it at exit.
make_root() {
    work=$(mktemp -d)
    root=$work/root
    trap 'rm -rf --one-file-system "$work"' EXIT
    mmdebstrap --quiet --variant=minbase --include="python3,python3-venv,$1" bookworm "$root"
    # pip inside has to trust what this machine trusts.
    cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/"
}

# check CLAIM COMMAND...: the command must succeed within 90 tries.
check() {
    claim=$1
    shift
    for _ in $(seq 90); do
        if said=$("$@" 2>&1); then
            echo "ok: $claim"
            return
        fi
        sleep 1
    done
    echo "FAILED: $claim: $said"
    return 1
}

# A Python program that succeeds if the daemon's metrics match the regular expression in its argument.
METRICS='import re, sys, urllib.request as web
sys.exit(not re.search(sys.argv[1], web.urlopen("http://127.0.0.1:10940/metrics").read().decode()))'

WORKER='import time, trtmon
while True:
    with trtmon.span("infer"):
        time.sleep(0.01)'
