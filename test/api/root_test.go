package api_test

import (
	"errors"
	"net"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestRootsHaveSecretsOfTheirOwn(t *testing.T) {
	a, b := newJob(t, 1).id, newJob(t, 1).id
	if len(a.Secret()) < 16 || a.Secret() == b.Secret() {
		t.Errorf("the secrets are %q and %q", a.Secret(), b.Secret())
	}
}

func TestGroupOutlivesItsRoot(t *testing.T) {
	j := newJob(t, 9, serving(echoing))
	groups := j.form()
	j.stopRoot()
	j.stopRoot()
	each(t, groups, func(g *muster.Group) error {
		return errors.Join(everyCollective(j.ctx, g, 10), callExactly(j.ctx, g, (g.Rank()+3)%9, "echo", nil, nil))
	})
	healthy(j.ctx, t, split(j.ctx, t, groups, parity)...)
	each(t, groups, (*muster.Group).Close)
}

func TestRestartedRootPicksTheGroupUp(t *testing.T) {
	t.Parallel()
	j := rootless(t, 3)
	j.startRoot()
	groups := values(rejoin(j.ctx, t, j.form()...))
	j.stopRoot()
	j.startRoot()
	equal(t, "epoch in the status", j.awaitState(messages.RankRunning, 0, 1, 2).Epoch, 2)
	fails(t, j.join(1).err()).is(muster.ErrRejected)
	healthy(j.ctx, t, groups...)

	j.stopRoot()
	rejoins := rejoin(j.ctx, t, groups...)
	j.startRoot()
	for _, g := range values(rejoins) {
		equal(t, "epoch", g.Epoch(), 3)
		equal(t, "first epoch of rank 0", g.Member(0).Since, 1)
	}
}

func TestOneRootServesARestartOfAllRanks(t *testing.T) {
	j := newJob(t, 3)
	for epoch := uint64(1); epoch <= 3; epoch++ {
		groups := j.form()
		equal(t, "epoch", groups[0].Epoch(), epoch)
		equal(t, "first epoch of rank 2", groups[0].Member(2).Since, epoch)
		each(t, groups, (*muster.Group).Close)
	}
}

func TestHostedRootLivesAsLongAsItsRanksGroups(t *testing.T) {
	j := rootless(t, 2, hosted)
	groups := values(rejoin(j.ctx, t, j.form()...))
	parts := split(j.ctx, t, groups, oneColor)
	must(t, groups[0].Close())
	must(t, errorOf(muster.Status(j.ctx, j.id)))
	must(t, parts[0].Close())
	l, err := net.Listen("tcp", j.id.Addr())
	must(t, err)
	must(t, l.Close())
	must(t, groups[1].Err())
}

func TestRootOnATakenPortSaysSo(t *testing.T) {
	j := newJob(t, 2)
	fails(t, errorOf(muster.NewRoot(muster.RootConfig{Listen: j.id.Addr()}))).says(j.id.Addr())
	fails(t, j.join(0, hosted).err()).says(j.id.Addr())
}
