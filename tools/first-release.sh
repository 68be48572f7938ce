#!/usr/bin/env bash
# Unpacks the source of the first release, from git history, into the directory $1.
set -euo pipefail
commit=99f3f2bc3a7494e8cc0d98a90bbfca005f277884
dir=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

if ! git cat-file -e "$commit^{commit}"; then
	echo "the first release, commit $commit, is not in this checkout's history:" \
		"use a git clone, and run 'git fetch --unshallow' if it is shallow" >&2
	exit 1
fi
git archive "$commit" | tar -x -C "$dir"
