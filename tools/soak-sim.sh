#!/usr/bin/env bash
# Simulates a range of seeds on all cores, and lists each one that fails.
# Each process has one thread, which is faster and lets a seed repeat.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ ! ${1-} =~ ^([0-9]{1,9})-([0-9]{1,9})$ ]] || ((10#${BASH_REMATCH[1]} > 10#${BASH_REMATCH[2]})); then
	echo "usage: $0 FIRST-LAST, such as 1-20000" >&2
	exit 2
fi
first=$((10#${BASH_REMATCH[1]})) last=$((10#${BASH_REMATCH[2]})) cores=$(nproc)
chunk=$(((last - first) / cores + 1))
((chunk <= 1000)) || chunk=1000
export dir=bin/soak/$first-$last
rm -rf "$dir"
mkdir -p "$dir"
go test -tags soak -c -o "$dir/sim.test" ./test/sim

simulate() {
	local log=$dir/$1-$2.log
	if "$dir/sim.test" -test.run "^$1\$" -test.cpu 1 -test.timeout 1h -seeds "$2" >"$log" 2>&1; then
		echo "ok    $1 $2"
		rm "$log"
	else
		echo "FAIL  $1 $2: see $log"
	fi
}
export -f simulate

for ((from = first; from <= last; from += chunk)); do
	for test in TestSimulation TestElasticSimulation; do
		echo "$test $from-$((from + chunk - 1 < last ? from + chunk - 1 : last))"
	done
done | xargs -P "$cores" -L 1 bash -c 'simulate "$@"' --

shopt -s nullglob
logs=("$dir"/*.log)
((${#logs[@]} > 0)) || exit 0
echo 'Each failure, with its first violation. A crash also ends the rest of its range.'
awk '/--- FAIL: .*seed=/ { seed = $3 }
	/ VIOLATED / && seed { sub(/.* VIOLATED /, ""); print seed ": " $0; seed = "" }
	/^(panic|fatal error):/ { print FILENAME ": " $0 }' "${logs[@]}"
exit 1
