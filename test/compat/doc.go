// Package compat runs jobs that mix this checkout with the first release, which it
// builds from git history. Run them with make test-compat.
package compat
