#!/bin/bash
# The first process of the test cluster's namespaces: world.sh FOLDER COMMAND...
# Uid 0 in here is the real root, so all that belongs to the host turns read-only before the command starts.
# When this process ends, so does every process, mount and interface of the namespaces.
set -euo pipefail
folder=$1
shift
[ $$ = 1 ] || { echo "run this through make test-cluster" >&2; exit 2; }
until grep -q . /proc/self/gid_map; do sleep 0.05; done

# Of the kernel's settings, only those of this network namespace stay writable.
mount -t proc proc /proc
mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for path in /proc/{sysrq-trigger,irq,bus,fs}; do
  if [ -e "$path" ]; then
    mount --bind "$path" "$path"
    mount -o remount,bind,ro "$path"
  fi
done

# A new sysfs shows this namespace's interfaces. The host's cgroups can be read in it, and no more.
mkdir -p "$folder"/{sys,var/lib,var/log,var/tmp,tmp,home}
for path in $(awk '$5 ~ "^/sys(/|$)" {print $5}' /proc/self/mountinfo); do
  mount -o remount,bind,ro "$path"
done
mount -t sysfs -o ro sysfs "$folder/sys"
mount --rbind /sys/fs/cgroup "$folder/sys/fs/cgroup"
mount --move "$folder/sys" /sys

# Of the files, only the folder can be written.
mount --bind "$folder" "$folder"
echo "nameserver 127.0.0.1" >"$folder/resolv.conf"
mount --bind "$folder/resolv.conf" /etc/resolv.conf
mount -t tmpfs tmpfs /run
mount -t tmpfs tmpfs /dev/shm
for name in lib log tmp; do
  mount --bind "$folder/var/$name" "/var/$name"
done
mount -o remount,bind,ro /
mount --make-rshared /

# The bridge has no way out. The default route exists because a Service's address needs one before it is translated.
hostname "$NODE_NAME"
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 type bridge
ip address add "$NODE_IP/24" dev cni0
ip link set cni0 up
ip route add default dev cni0
echo 1 >/proc/sys/net/ipv4/ip_forward

# Not exec: the shell stays, to reap orphans.
"$@" || exit
