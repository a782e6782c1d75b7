#!/bin/sh
# Private namespaces and cgroups for a node. A copy of this script lies in the
# node's directory and keeps its state beside it.
#
#   sandbox.sh enter COMMAND...       run a command inside
#   sandbox.sh keep ADDRESS SERVICES  create the sandbox, print "ready", and
#                                     remove it when standard input closes
set -eu
dir=$(cd "$(dirname "$0")" && pwd)
self=$dir/sandbox.sh
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH

join() {
	while read -r cgroup; do echo $$ >"$cgroup$1/cgroup.procs"; done <"$dir/cgroups"
}

create_cgroups() {
	name=vworkspace-node-$(cut -c1-8 /proc/sys/kernel/random/uuid)
	while IFS=: read -r _ controllers path; do
		if [ -n "$controllers" ]; then
			mount=$(findmnt -n -f -o TARGET -t cgroup -O "$controllers") || continue
		else
			mount=$(findmnt -n -f -o TARGET -t cgroup2) || continue
			# In version 2, a cgroup with processes hands down no controllers.
			[ "$mount" != /sys/fs/cgroup ] || path=$(dirname "$path")
		fi
		cgroup=$mount${path%/}/$name
		echo "$cgroup" >>"$dir/cgroups"
		mkdir "$cgroup"
		if [ -n "$controllers" ] && [ -e "$cgroup/cpuset.cpus" ]; then
			cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
			cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
			echo 1 >"$cgroup/cgroup.clone_children"
		fi
		# By default the whole node would get the CPU share of a single process.
		[ ! -e "$cgroup/cpu.shares" ] || echo 8192 >"$cgroup/cpu.shares"
		mkdir "$cgroup/services"
	done </proc/self/cgroup
}

remove() {
	rm -f "$dir/pid"
	while read -r cgroup; do
		tries=0
		# The last processes may still be on their way out.
		while [ -d "$cgroup" ] && ! find "$cgroup" -depth -type d -exec rmdir {} + 2>/dev/null; do
			[ $((tries += 1)) -lt 100 ] || { echo "cannot remove $cgroup" >&2; failed=1; break; }
			sleep 0.2
		done
	done <"$dir/cgroups"
	[ -z "${failed-}" ] || exit 1
}

mount_filesystems() {
	cgroups=$(findmnt -n -r -o FSTYPE,TARGET,FS-OPTIONS -t cgroup,cgroup2)
	umount -l /sys
	mount -t sysfs sysfs /sys
	mount -t tmpfs tmpfs /sys/fs/cgroup
	echo "$cgroups" | while read -r type target options; do
		mkdir -p "$target"
		mount -t "$type" -o "$(echo "$options" | sed 's/,release_agent=[^,]*//')" cgroup "$target"
	done
	if [ -e /sys/fs/cgroup/cgroup.controllers ]; then
		sed 's/[^ ]*/+&/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
	fi
	mount -t tmpfs -o mode=755 tmpfs /run
	mount -t tmpfs -o mode=755 tmpfs /var/lib
	mkdir -p "$dir/log" /run/sysctl /run/bin
	mount --bind "$dir/log" /var/log
	# The kubelet insists on these values, and they belong to the whole machine.
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=/run/sysctl/$(basename "${setting%=*}")
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
	mount --make-rshared /
	for tool in iptables iptables-save iptables-restore ip6tables ip6tables-save ip6tables-restore; do
		ln -s "$(command -v xtables-legacy-multi)" "/run/bin/$tool"
	done
}

# There is no default route: nothing leaves the namespace.
create_network() {
	ip link set lo up
	ip link add cni0 address 02:00:00:00:00:01 type bridge
	ip address add "$1" dev cni0
	ip link set cni0 up
	ip route add "$2" dev cni0
	echo 1 >/proc/sys/net/ipv4/ip_forward
}

verb=$1
shift
case $verb in
keep)
	: >"$dir/cgroups"
	trap remove EXIT
	create_cgroups
	sh "$self" root-cgroups "$@"
	;;
root-cgroups)
	join ""
	exec unshare --cgroup sh "$self" isolate "$@"
	;;
isolate)
	join /services
	echo $$ >"$dir/pid"
	exec unshare --net --mount --uts --ipc --pid --kill-child --mount-proc sh "$self" init "$@"
	;;
init)
	mount_filesystems
	create_network "$@"
	echo ready
	# This is PID 1: it reaps orphans while it waits, and its end kills the rest.
	exec 3<&0
	cat <&3 >/dev/null &
	wait $!
	;;
enter)
	[ -e "$dir/pid" ] || { echo "the node of $dir is not running" >&2; exit 1; }
	read -r pid <"$dir/pid"
	join /services
	unset HTTP_PROXY HTTPS_PROXY http_proxy https_proxy NOTIFY_SOCKET
	# nsenter passes on no signal: it outlasts one sent to the group, to reap the command.
	trap '' TERM
	PATH=/run/bin:$PATH TMPDIR=/run exec nsenter --target "$pid" --net --mount --uts --ipc --cgroup \
		--pid="/proc/$pid/ns/pid_for_children" -- env --default-signal=TERM "$@"
	;;
*)
	echo "usage: $0 enter COMMAND..." >&2
	exit 2
	;;
esac
