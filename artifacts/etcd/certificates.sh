#!/bin/sh
# Issues the certificates of etcd.yaml and of the API server, valid for two years, and stores them in two Secrets.
# DIR keeps the CA, which lasts twenty. To renew, run this again with the same DIR.
set -eu
[ $# = 2 ] || { echo "usage: $0 NAMESPACE DIR" >&2; exit 2; }
namespace=$1 dir=$2
umask 077
mkdir -p -- "$dir"

# certify takes a file's stem, a common name, days, and further flags for openssl.
certify() (
	stem=$1 name=$2 days=$3
	shift 3
	cd -- "$dir"
	openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \
		-keyout "$stem.key" -out "$stem.crt" -subj "/CN=$name" -days "$days" "$@"
)

# store takes a Secret's name and a file's stem.
store() {
	manifest=$(kubectl create secret generic "$1" --dry-run=client --output=yaml \
		--from-file=ca.crt="$dir/ca.crt" --from-file=tls.crt="$dir/$2.crt" --from-file=tls.key="$dir/$2.key")
	printf '%s\n' "$manifest" | kubectl apply --namespace="$namespace" --server-side --filename=-
}

# A new CA would cut the running members off from each other.
current=$(kubectl get secret vworkspace-etcd --namespace="$namespace" --ignore-not-found --output='go-template={{index .data "ca.crt" | base64decode}}')
if [ -n "$current" ] && [ "$current" != "$(cat "$dir/ca.crt" 2>/dev/null)" ]; then
	echo "Secret vworkspace-etcd comes from another CA: name the folder that holds it, not $dir" >&2
	exit 1
fi
[ -f "$dir/ca.crt" ] || certify ca vworkspace-etcd-ca 7300 \
	-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign

names=DNS:localhost,IP:127.0.0.1
for member in 0 1 2; do names=$names,DNS:vworkspace-etcd-$member.vworkspace-etcd; done
certify member vworkspace-etcd 730 -CA ca.crt -CAkey ca.key \
	-addext extendedKeyUsage=serverAuth,clientAuth -addext "subjectAltName=$names"
certify client vworkspace-apiserver 730 -CA ca.crt -CAkey ca.key -addext extendedKeyUsage=clientAuth
store vworkspace-etcd member
store vworkspace-etcd-client client
