package api_test

import (
	"testing"

	"github.com/muster/muster"
)

// cutOff cuts the last of four ranks off, once it has talked to all others.
func cutOff(j *job) (alone failure) {
	t := j.t
	groups := j.cabled().form()
	for peer := range 3 {
		must(t, groups[3].Send(j.ctx, peer, 0, nil))
	}
	healthy(j.ctx, t, groups...)
	defer j.cables[3].Mend()
	j.cables[3].Cut()
	for _, g := range groups[:3] {
		poisoned(t, g).is(muster.ErrLost).blames(3)
	}
	return poisoned(t, groups[3]).is(muster.ErrLost)
}

func TestRankThatIsCutOffSaysSo(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	t.Run("from several hosts and the root", func(t *testing.T) {
		cutOff(newJob(t, 4, impatient, onHosts("abbc"))).
			blames(3).says("it is cut off: it hears neither the root nor ranks 0-2, on 2 other hosts")
	})
	t.Run("from one host and the root", func(t *testing.T) {
		cutOff(newJob(t, 4, impatient, onHosts("aaab"))).says("rank 3 (node-b", "so it may itself be cut off")
	})
}

func TestSilentHostIsNamedAsAWhole(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, 3, impatient, onHosts("abb")).cabled()
	groups := j.form()
	healthy(j.ctx, t, groups...)
	j.stopRoot()
	for _, cable := range j.cables[1:] {
		cable.Cut()
		defer cable.Mend()
	}
	poisoned(t, groups[0]).is(muster.ErrLost).says("(node-b", "as is all else on that host")
}
