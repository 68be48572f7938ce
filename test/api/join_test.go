package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

func TestJoinDescribesTheGroup(t *testing.T) {
	overEachLink(t, 5, func(t *testing.T, j *job) {
		groups := j.form()
		for rank, g := range groups {
			equal(t, "rank, size and epoch", []int{g.Rank(), g.Size(), int(g.Epoch())}, []int{rank, 5, 1})
			for peer := range 5 {
				addr := groups[peer].Member(peer).Addr
				equal(t, "member", g.Member(peer), muster.Member{Rank: peer, Host: j.config(peer).Host, PID: os.Getpid(), Addr: addr, Since: 1})
				equal(t, "a job rooted on loopback stays there", netip.MustParseAddrPort(addr).Addr().IsLoopback(), true)
			}
		}
		healthy(j.ctx, t, groups...)
	}, onHosts("aab"))
}

func TestGroupOfOneNeedsNoID(t *testing.T) {
	g, err := muster.Join(bounded(t), muster.Config{Size: 1, HostRoot: true})
	must(t, err)
	hostname, err := os.Hostname()
	must(t, err)
	equal(t, "host", g.Member(0).Host, hostname)
	healthy(bounded(t), t, g)
	must(t, g.Close())
}

func TestJoinContextBoundsOnlyTheJoining(t *testing.T) {
	j := newJob(t, 2)
	ctx, cancel := context.WithCancel(j.ctx)
	a, b := j.joinUntil(ctx, 0), j.joinUntil(ctx, 1)
	groups := []*muster.Group{a.value(), b.value()}
	cancel()
	healthy(j.ctx, t, groups...)
}

func TestRootStartsLate(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	var log logbook
	j := rootless(t, 3, log.record)
	joins := j.joinAll(0, 1, 2)
	log.await(t, "refused")
	contains(t, log.String(), j.id.Addr())
	j.startRoot()
	healthy(j.ctx, t, values(joins)...)
}

func TestRootNameIsResolvedAfreshForEachDial(t *testing.T) {
	j := newJob(t, 2).cabled()
	named, err := muster.NewID("root.test:7000", j.id.Secret())
	must(t, err)
	stale := freeAddr(t)
	var joins []*pending[*muster.Group]
	for rank, cable := range j.cables {
		var lookups atomic.Int32
		cable.Resolve = func(address string) (string, error) {
			if address != named.Addr() {
				return address, nil
			}
			switch lookups.Add(1) {
			case 1, 2:
				return "", &net.DNSError{Err: "no such host", Name: "root.test", IsNotFound: true}
			case 3, 4:
				return stale, nil
			}
			return j.id.Addr(), nil
		}
		joins = append(joins, j.join(rank, func(c *muster.Config) { c.ID = named }))
	}
	healthy(j.ctx, t, values(joins)...)
}

func TestNoRootGivesTheLastDialError(t *testing.T) {
	t.Parallel()
	j := rootless(t, 2)
	fails(t, j.joinUntil(within(t, time.Second), 1).err()).is(muster.ErrNoRoot, context.DeadlineExceeded).says(j.id.Addr(), "refused")
}

func TestMissingRanksAreListedAsRanges(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	const ranges = "7, 40-42, 79"
	missing := []int{7, 40, 41, 42, 79}
	present := slices.DeleteFunc(upTo(80), func(rank int) bool { return slices.Contains(missing, rank) })
	var log logbook
	j := newJob(t, 80, log.record)
	ctx, giveUp := context.WithCancel(j.ctx)
	defer giveUp()
	var joins []*pending[*muster.Group]
	for _, rank := range present {
		joins = append(joins, j.joinUntil(ctx, rank))
	}
	report := j.awaitState(messages.RankJoining, present...)
	equal(t, "state", report.State, messages.JobForming)
	equal(t, "blamed", report.Blamed, missing)
	contains(t, report.Verdict, ranges)
	log.await(t, ranges)

	giveUp() // those who go first are not blamed by those who go last
	for _, p := range joins {
		fails(t, p.err()).is(context.Canceled).isNot(muster.ErrNoRoot).blames(missing...).says(ranges)
	}
}

func TestRankThatGivesUpFreesItsPlace(t *testing.T) {
	j := newJob(t, 3)
	ctx, giveUp := context.WithCancel(j.ctx)
	defer giveUp()
	patient, hasty := j.join(0), j.joinUntil(ctx, 1)
	j.awaitState(messages.RankJoining, 0, 1)
	giveUp()
	fails(t, hasty.err()).is(context.Canceled).blames(2)
	healthy(j.ctx, t, values(append(j.joinAll(1, 2), patient))...)
}

func TestTwoClaimsOnOneRankFailEveryWaitingRank(t *testing.T) {
	j := newJob(t, 4)
	joins := []*pending[*muster.Group]{j.join(0, onHosts("a")), j.join(1, onHosts("a"))}
	j.awaitState(messages.RankJoining, 0, 1)
	for _, p := range append(joins, j.join(1, onHosts("b"))) {
		fails(t, p.err()).is(muster.ErrRejected).says("rank 1", "node-a", "node-b", fmt.Sprint("pid ", os.Getpid()))
	}
}

func TestLocalRanksPassedAsGlobalFailAtOnce(t *testing.T) {
	j := newJob(t, 4)
	joins := []*pending[*muster.Group]{j.join(0, onHosts("a")), j.join(1, onHosts("a")), j.join(0, onHosts("b")), j.join(1, onHosts("b"))}
	for _, p := range joins {
		fails(t, p.err()).is(muster.ErrRejected).says("node-a", "node-b")
	}
}

func TestTwoSizesFailEveryWaitingRank(t *testing.T) {
	j := newJob(t, 14, onHosts("aab"))
	joins := j.joinAll(0, 1)
	j.awaitState(messages.RankJoining, 0, 1)
	for _, p := range append(joins, j.join(2, func(c *muster.Config) { c.Size = 15 })) {
		fails(t, p.err()).is(muster.ErrRejected).says(" 14", " 15", "node-a", "node-b", fmt.Sprint("pid ", os.Getpid()))
	}
}

func TestIncumbentsWinOnceFormed(t *testing.T) {
	j := newJob(t, 2, onHosts("a"))
	groups := j.form()
	fails(t, j.join(1, onHosts("b")).err()).is(muster.ErrRejected).says("node-a", "node-b")
	fails(t, j.join(2, func(c *muster.Config) { c.Size = 3 }).err()).is(muster.ErrRejected).says("size")
	healthy(j.ctx, t, groups...)

	rejoining := rejoin(j.ctx, t, groups[0])
	j.awaitState(messages.RankJoining, 0)
	fails(t, j.join(0).err()).is(muster.ErrRejected)
	healthy(j.ctx, t, values(append(rejoining, rejoin(j.ctx, t, groups[1])...))...)
}

func TestNewcomerOutwaitsASilentHolder(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, impatient).cabled()
	holder := j.join(1, onHosts("a"))
	j.awaitState(messages.RankJoining, 1)
	j.cables[1].Cut()
	began := time.Now()
	newcomer := j.join(1, onHosts("b"), func(c *muster.Config) { c.Net.Transport = nil })
	j.await("the newcomer", func(r *muster.Report) bool { return r.Ranks[1].Host == "node-b" })
	noLaterThan(t, began, brief)
	groups := []*muster.Group{j.join(0).value(), newcomer.value()}
	j.cables[1].Mend()
	if err := holder.err(); !errors.Is(err, muster.ErrEvicted) && !errors.Is(err, muster.ErrRejected) {
		t.Errorf("the old holder got %v", err)
	}
	healthy(j.ctx, t, groups...)
}

func TestRetryIsNoDuplicate(t *testing.T) {
	j := newJob(t, 3).cabled()
	joins := j.joinAll(0, 1)
	for range 3 {
		j.awaitState(messages.RankJoining, 0, 1)
		j.cables[1].Reset(j.id.Addr())
	}
	healthy(j.ctx, t, values(append(joins, j.join(2)))...)
}

// overrun stands in for a root whose listen queue overflows: it resets its first
// connections, each after more of the conversation than the last.
type overrun struct {
	*testjob.Cable
	net.Listener
	accepted int
}

func (o *overrun) Listen(network, address string) (_ net.Listener, err error) {
	o.Listener, err = net.Listen(network, address)
	return o, err
}

func (o *overrun) Accept() (net.Conn, error) {
	conn, err := o.Listener.Accept()
	if o.accepted++; err != nil || o.accepted > 32 {
		return conn, err
	}
	return &doomedConn{conn, (o.accepted - 1) * 3}, nil
}

type doomedConn struct {
	net.Conn
	left int
}

func (c *doomedConn) Read(b []byte) (int, error) {
	if c.left == 0 {
		testjob.Reset(c.Conn)
		return 0, io.ErrUnexpectedEOF
	}
	n, err := c.Conn.Read(b[:min(len(b), c.left)])
	c.left -= n
	return n, err
}

func TestResetsMidHandshakeAreRetried(t *testing.T) {
	j := rootless(t, 16)
	j.listen(muster.RootConfig{ID: j.id, Net: muster.NetSettings{Transport: &overrun{Cable: testjob.NewCable(t)}}})
	healthy(j.ctx, t, j.form()...)
}
