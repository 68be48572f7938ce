#!/bin/sh
# Run from the top of the checkout. Builds an archive of the commands for each
# platform, into dist or the directory given. Without cgo they need no C library.
set -eu

out=${1:-dist}
mkdir -p "$out"
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

for platform in linux-amd64 linux-arm64 darwin-amd64 darwin-arm64; do
	name=muster-$platform
	CGO_ENABLED=0 GOOS=${platform%-*} GOARCH=${platform#*-} \
		go build -trimpath -ldflags='-s -w' -o "$stage/$name/" ./cmd/...
	cp LICENSE "$stage/$name"
	tar -czf "$out/$name.tar.gz" -C "$stage" "$name"
	echo "$out/$name.tar.gz"
done
