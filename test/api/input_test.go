package api_test

import (
	"context"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
)

func TestBadConfigNamesTheCause(t *testing.T) {
	other := newJob(t, 1).sharing(1).config(0).Endpoint
	j := newJob(t, 2)
	for says, spoil := range map[string]option{
		"rank 2":           func(c *muster.Config) { c.Rank = 2 },
		"rank -1":          func(c *muster.Config) { c.Rank = -1 },
		"size 0":           func(c *muster.Config) { c.Size = 0 },
		"size 2147483647":  func(c *muster.Config) { c.Size = math.MaxInt32 },
		"ID is empty":      func(c *muster.Config) { c.ID = muster.ID{} },
		"HostRoot":         func(c *muster.Config) { c.ID, c.HostRoot = muster.ID{}, true },
		"FailureTimeout":   func(c *muster.Config) { c.FailureTimeout = -time.Second },
		"50ms":             func(c *muster.Config) { c.FailureTimeout = 10 },
		"MaxMessage":       func(c *muster.Config) { c.MaxMessage = -1 },
		"MaxUnmatched":     func(c *muster.Config) { c.MaxUnmatched = -1 },
		"host name":        func(c *muster.Config) { c.Host = strings.Repeat("h", 256) },
		`"get"`:            func(c *muster.Config) { c.Handlers = map[string]muster.Handler{"get": nil} },
		"another job":      func(c *muster.Config) { c.Endpoint = other },
		"nosuchinterface0": func(c *muster.Config) { c.Net.Interfaces = "=nosuchinterface0" },
	} {
		fails(t, j.join(0, spoil).err()).isNot(context.DeadlineExceeded).says(says)
	}
	healthy(j.ctx, t, j.form()...)
}

func TestBadArgumentsNameTheCauseAndHarmNothing(t *testing.T) {
	ctx, groups := form(t, 3)
	g := groups[0]
	for _, c := range []struct {
		says string
		err  error
	}{
		{"rank 3", g.Send(ctx, 3, 0, nil)},
		{"rank -1", g.Send(ctx, -1, 0, nil)},
		{"rank", g.Send(ctx, muster.AnyRank, 0, nil)},
		{"tag -1", g.Send(ctx, 1, -1, nil)},
		{"tag", g.Send(ctx, 1, muster.AnyTag, nil)},
		{"rank 3", recvError(ctx, g, 3, 0)},
		{"rank -1", recvError(ctx, g, -1, 0)},
		{"tag -1", recvError(ctx, g, 1, -1)},
		{"tag -2", errorOf(g.RecvInto(ctx, 1, -2, nil))},
		{"rank 3", errorOf(g.Call(ctx, 3, "echo", nil))},
		{"255", errorOf(g.Call(ctx, 1, strings.Repeat("m", 256), nil))},
		{"rank 1", errorOf(g.Subset([]int{0, 1, 1}, 0))},
		{"rank 0", errorOf(g.Subset([]int{1, 2}, 0))},
		{"rank 0", errorOf(g.Subset(nil, 0))},
		{"rank 3", errorOf(g.Subset([]int{0, 3}, 0))},
		{"tag -1", errorOf(g.Subset([]int{0, 1}, -1))},
		{"world", errorOf(g.Local().Rejoin(ctx))},
		{"nil", errorOf(muster.Attach(ctx, nil, nil))},
	} {
		fails(t, c.err).isNot(muster.ErrAborted).isNot(context.DeadlineExceeded).says(c.says)
	}
	equal(t, "members out of range", []int{g.Member(-1).Rank, g.Member(3).Rank}, []int{-1, -1})
	healthy(ctx, t, groups...)
}

func TestBadCollectivesNameTheCause(t *testing.T) {
	for says, call := range map[string]collective{
		"rank 3":   func(ctx context.Context, g *muster.Group) error { return errorOf(g.Broadcast(ctx, 3, nil)) },
		"rank -1":  broadcast(-1, 1),
		"10 bytes": func(ctx context.Context, g *muster.Group) error { return g.AllGatherInto(ctx, make([]byte, 10)) },
		"Sum":      allReduce[int](1, 0),
		"color -2": func(ctx context.Context, g *muster.Group) error { return errorOf(g.Split(ctx, -2, 0)) },
	} {
		ctx, groups := form(t, 3)
		fails(t, call(ctx, groups[0])).isNot(context.DeadlineExceeded).says(says)
	}
}

func TestWideTagsAndColorsAreNotTruncated(t *testing.T) {
	ctx, groups := form(t, 2)
	must(t, groups[0].Send(ctx, 1, math.MaxInt, nil))
	m, err := groups[1].Recv(ctx, 0, muster.AnyTag)
	must(t, err)
	equal(t, "tag", m.Tag, math.MaxInt)
	equal(t, "size", split(ctx, t, groups, func(rank int) int { return rank * (math.MaxInt/2 + 1) })[0].Size(), 1)
}

func TestMalformedIDListsTheThreeForms(t *testing.T) {
	_, err := muster.ParseID("node-a")
	if err == nil {
		t.Fatal("an address without a port was accepted")
	}
	contains(t, err.Error(), "ipv4:port", "hostname:port", "[ipv6]:port")
}
