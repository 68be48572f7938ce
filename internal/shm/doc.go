// Package shm makes memory that the processes of one machine share, on Linux.
//
// It is a file with no path, which vanishes with its last user. A peer opens it through
// /proc, so it must be the same user's and see the owner's PID. The file is named after a
// random id, so a PID from another namespace or machine finds nothing.
package shm
