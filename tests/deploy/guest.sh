#!/bin/bash
# Runs as root under a real systemd, in the virtual machine of check_package.py.
set -euxo pipefail
export TERM=dumb
exec >/dev/ttyS0 2>&1
trap 'journalctl --no-pager --lines=20 --unit=gemmd@alice' ERR

as_alice() {
  runuser -u alice -- env GEMMD_ADDRESS=unix:/run/gemmd/alice/gemmd.sock "$@"
}

fact() {
  systemctl show --value --property="$1" gemmd@alice
}

ask() {
  as_alice gemmctl --address unix:/run/gemmd/alice/gemmd.sock --json "$@"
}

mkdir /etc/gemmd
cp /home/alice/shards/cache.jsonl /etc/gemmd/
echo 'GEMMD_FLAGS=--http 9747 --import /etc/gemmd/cache.jsonl' >/etc/gemmd/alice.env
systemctl enable --now gemmd@alice

ask cache list | grep -c '"m":8'
ask tune 4x64x64 | grep -c '"vendor_time_us":[0-9]'
as_alice gemmd_example_served
exec 3<>/dev/tcp/127.0.0.1/9747
printf 'GET /readyz HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n' >&3
grep '^HTTP/1.. 200' <&3

pid=$(fact MainPID)
[[ $pid == "$(cat /run/gemmd/alice/gemmd.sock.lock)" ]]
grep '^Seccomp:.2' "/proc/$pid/status"
[[ ! -e /proc/$pid/root/home/alice ]]

kill -KILL "$pid"
until [[ $(fact NRestarts) == 1 && $(fact ActiveState) == active ]]; do
  sleep 1
done
ask query 4x64x64 | grep -c '"match":"exact"'

systemctl stop gemmd@alice
as_alice gemmctl query 4x64x64 --json | grep -c '"match":"default"'
systemctl start gemmd@alice
ask query 4x64x64 | grep -c '"match":"exact"'

pid=$(fact MainPID)
dpkg --install /opt/gemmd.deb
[[ $(fact ActiveState) == active && $(fact MainPID) != "$pid" ]]

dpkg --remove gemmd
[[ $(fact ActiveState) == inactive && -s /var/lib/gemmd/alice/cache.db ]]
set +x
echo "the guest passed"
