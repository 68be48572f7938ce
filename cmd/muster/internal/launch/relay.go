package launch

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/netio"
)

const (
	// relayWait bounds each step: reaching the root, node 0, and all the other nodes.
	relayWait = 2 * time.Second
	// relayDials is how many nodes are told at once.
	relayDials = 64
	maxRelayed = 1 << 10
)

// relay carries a signal between launchers while their group cannot, because one of
// them is away. Since that may be node 0, each has an endpoint of its own for it.
type relay struct {
	endpoint *netio.Endpoint // nil until it listens
	address  *netio.Address
	hellos   atomic.Pointer[[]hello] // the last that were exchanged
}

type relayed struct {
	Instance  string
	Interrupt interrupt
}

// listen makes the relay pass on to stop what other launchers tell it.
func (r *relay) listen(ctx context.Context, cfg netio.Config, stop func(error)) error {
	endpoint, err := netio.NewEndpoint(cfg)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, relayWait)
	defer cancel()
	root, err := endpoint.DialRoot(ctx) // which shows the address to listen on
	var address netio.Address
	if err == nil {
		address, err = endpoint.Listen()
		_ = root.Close() // it has carried nothing
	}
	if err != nil {
		return errors.Join(err, endpoint.Close())
	}
	r.endpoint, r.address = endpoint, &address
	go func() {
		for {
			if conn, err := endpoint.Accept(); err == nil {
				go r.take(conn, stop)
			} else if errors.Is(err, net.ErrClosed) {
				return
			}
		}
	}()
	return nil
}

func (r *relay) close() {
	if r.endpoint != nil {
		_ = r.endpoint.Close() // it holds nothing that could be lost
	}
}

func (r *relay) peers() []hello {
	if hellos := r.hellos.Load(); hellos != nil {
		return *hellos
	}
	return nil
}

// take heeds only a launcher of the last epoch. One that has been replaced may well
// get a signal later, from whoever cleans it away.
func (r *relay) take(conn net.Conn, stop func(error)) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(relayWait))
	var m relayed
	if json.NewDecoder(io.LimitReader(conn, maxRelayed)).Decode(&m) != nil {
		return
	}
	if peers, node := r.peers(), m.Interrupt.Node; node >= 0 && node < len(peers) && peers[node].Instance == m.Instance {
		stop(m.Interrupt)
		_, _ = conn.Write([]byte{1}) // the sender tells the others if this is lost
	}
}

// tell tells node 0, whose root then tells the others, or else all of them.
func (r *relay) tell(m relayed) {
	peers := r.peers()
	if r.endpoint == nil || peers == nil || m.Interrupt.Node == 0 || r.tellEach(peers[:1], m) {
		return
	}
	r.tellEach(peers[1:], m)
}

// tellEach reports whether any of the nodes has taken the message.
func (r *relay) tellEach(nodes []hello, m relayed) bool {
	ctx, cancel := context.WithTimeout(context.Background(), relayWait)
	defer cancel()
	var taken atomic.Bool
	var dials sync.WaitGroup
	slots := make(chan struct{}, relayDials)
	for _, node := range nodes {
		if node.Relay == nil || node.Instance == m.Instance {
			continue
		}
		slots <- struct{}{}
		dials.Go(func() {
			taken.CompareAndSwap(false, r.send(ctx, *node.Relay, m) == nil)
			<-slots
		})
	}
	dials.Wait()
	return taken.Load()
}

func (r *relay) send(ctx context.Context, to netio.Address, m relayed) error {
	conn, err := r.endpoint.Dial(ctx, to)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	deadline, _ := ctx.Deadline()
	if err := errors.Join(conn.SetDeadline(deadline), json.NewEncoder(conn).Encode(m)); err != nil {
		return err
	}
	_, err = conn.Read(make([]byte, 1))
	return err
}
