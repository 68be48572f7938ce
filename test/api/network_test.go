package api_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/memnet"
)

func TestInspectorDialsThroughItsTransport(t *testing.T) {
	network := muster.NetSettings{Transport: memnet.New(memnet.Config{}).Start(netip.MustParseAddr("127.0.0.1"))}
	j := rootless(t, 2, hosted, func(c *muster.Config) { c.Net = network })
	healthy(j.ctx, t, j.form()...)

	inspector := muster.Inspector{ID: j.id, Net: network}
	report, err := inspector.Status(j.ctx)
	must(t, err)
	equal(t, "size", report.Size, 2)
	stacks, err := inspector.Stacks(j.ctx, 1)
	must(t, err)
	contains(t, string(stacks), t.Name())

	fails(t, errorOf(muster.Status(j.ctx, j.id))).is(muster.ErrNoRoot)
	inspector.Net.Family = 5
	fails(t, errorOf(inspector.Status(j.ctx))).says("family")
}

// insideNAT is a host whose gateway forwards nothing back to it.
type insideNAT struct{ *memnet.Process }

func (h insideNAT) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if strings.HasPrefix(address, "gateway:") {
		return nil, errors.New("no hairpinning")
	}
	return h.Process.Dial(ctx, network, address)
}

func TestRanksBehindNATReachTheRootOnTheirHost(t *testing.T) {
	host := insideNAT{memnet.New(memnet.Config{}).Start(netip.MustParseAddr("127.0.0.1"))}
	j := rootless(t, 3, hosted, func(c *muster.Config) { c.Net = muster.NetSettings{Advertise: "gateway", Transport: host} })
	var err error
	j.id, err = muster.NewID("gateway:7000", j.id.Secret())
	must(t, err)
	groups := j.form()
	healthy(j.ctx, t, groups...)
	contains(t, groups[0].Member(2).Addr, "gateway:")
}
