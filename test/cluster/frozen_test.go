//go:build cluster

package cluster

import "testing"

func TestMemberThatFreezesWhileThereIsNoRootIsReplaced(t *testing.T) {
	s := startSoak(t, 2)
	s.settle()
	s.root.kill()
	signalling("STOP")(s, s.settled.Holders[0])
	s.startRoot()
	s.settle()
	s.finish()
}
