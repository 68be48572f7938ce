package checkpoint

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
)

// transfer is what one rank sends and receives, by peer. Both ends of a pair list their
// buffers in the same order and with the same lengths.
type transfer struct{ out, in map[int][][]byte }

func newTransfer() transfer { return transfer{map[int][][]byte{}, map[int][][]byte{}} }

func (t transfer) send(to int, data []byte)     { t.out[to] = append(t.out[to], data) }
func (t transfer) receive(from int, buf []byte) { t.in[from] = append(t.in[from], buf) }

// move carries out a transfer, with all peers at once. If that fails, it poisons the group.
func (c *channel) move(ctx context.Context, t transfer) error {
	moving, stop := context.WithCancel(ctx)
	defer stop()
	var (
		peers sync.WaitGroup
		once  sync.Once
		first error
	)
	start := func(byPeer map[int][][]byte, step func(context.Context, int, []byte) (int, error)) {
		for _, peer := range slices.Sorted(maps.Keys(byPeer)) {
			peers.Go(func() {
				if err := inSteps(moving, peer, byPeer[peer], step); err != nil {
					once.Do(func() { first = err })
					stop()
				}
			})
		}
	}
	start(t.in, c.pull)
	start(t.out, c.push)
	peers.Wait()
	if first == nil {
		return nil
	}
	if ctx.Err() != nil {
		// A collective knows what the end of this context means to the peers: a loss
		// if the rank is leaving, and otherwise an abort.
		first = cmp.Or(c.agree(ctx, first), first)
	}
	c.group.Abort(first) // of no effect on a group that is poisoned already
	return first
}

func inSteps(ctx context.Context, peer int, buffers [][]byte, step func(context.Context, int, []byte) (int, error)) error {
	for _, rest := range buffers {
		for len(rest) > 0 {
			n, err := step(ctx, peer, rest)
			if err != nil {
				return err
			}
			rest = rest[n:]
		}
	}
	return nil
}

// pull receives one message. It asks for it only once buf is in place: a message that
// came earlier would be held in other memory, and copied.
func (c *channel) pull(ctx context.Context, from int, buf []byte) (int, error) {
	arrival := c.private.StartRecvInto(ctx, from, tagData, buf)
	err := c.private.Send(ctx, from, tagReady, nil) // whatever fails this ends the receive too
	m, failed := arrival.Wait()
	return len(m.Data), cmp.Or(err, failed)
}

func (c *channel) push(ctx context.Context, to int, data []byte) (int, error) {
	if _, err := c.private.Recv(ctx, to, tagReady); err != nil {
		return 0, err
	}
	return c.sendSome(ctx, to, tagData, data)
}
