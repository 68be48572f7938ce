// Package soak kills and pauses the real processes of a job under `muster run`,
// and checks the job's result. It needs a Unix and the build tag soak:
//
//	go test -tags soak -v ./test/soak -faults 1000 -seed 1
package soak
