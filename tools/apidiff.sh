#!/usr/bin/env bash
# Fails if a public package has changed in a way that breaks a program written
# for the first release. $1 is the apidiff command.
set -euo pipefail
apidiff=$1
cd "$(dirname "$0")/.."
old=$(mktemp -d)
trap 'rm -rf "$old"' EXIT

tools/first-release.sh "$old"
rm -r "$old"/{bench,cmd,test} # programs and tests, which nobody imports
module=$(go list -m)
(cd "$old" && "$apidiff" -m -w api "$module")

# apidiff exits with 0 whatever it finds.
changes=$("$apidiff" -m -incompatible "$old/api" "$module" 2> >(grep -v '^Ignoring internal package' >&2))
if [[ $changes ]]; then
	printf 'incompatible with the first release:\n%s\n' "$changes" >&2
	exit 1
fi
