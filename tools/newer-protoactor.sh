#!/usr/bin/env bash
# An importer may select a newer protoactor than go.mod names. With one, this
# compiles each module in $@ that uses protoactor, and runs the API tests.
set -euo pipefail
protoactor=github.com/asynkron/protoactor-go
version=v0.0.0-20260118094027-288962e52f3f
cd "$(dirname "$0")/.."
copies=$(mktemp -d)
trap 'rm -rf "$copies"' EXIT

for module in "$@"; do
	grep -q "$protoactor" "$module/go.mod" || continue
	mkdir -p "$copies/$module"
	cp "$module"/go.{mod,sum} "$copies/$module"
	go -C "$module" get -modfile "$copies/$module/go.mod" "$protoactor@$version"
	go -C "$module" vet -modfile "$copies/$module/go.mod" -mod mod ./...
done
go test -modfile "$copies/go.mod" -short ./test/api
