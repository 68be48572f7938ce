// Package cluster tests muster under real launchers, on hosts made of Linux
// namespaces, and as installed. The tests need root, the Debian packages in
// packages.txt and the build tag cluster: run them with make test-cluster.
//
// TestSoak inflicts a few faults of each kind on an elastic job with checkpoints, and
// make soak-cluster has it inflict thousands.
//
// No host has a link to the machine's own network.
package cluster
