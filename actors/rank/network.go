package rank

import (
	"github.com/muster/muster/actors/rank/internal/joining"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/spin"
	"github.com/muster/muster/messages"
)

// network is the rank's endpoint, whose events become the actor's messages.
type network struct {
	self     mailbox.Address
	endpoint *mesh.Endpoint
	own      bool         // the endpoint is not shared
	port     *mesh.Port   // the newest
	poller   *mesh.Poller // of the blocking API, or nil
}

func (n *network) open(cfg *Config, log *logging.Log) (err *messages.Error) {
	if cfg.Endpoint != nil {
		n.endpoint = cfg.Endpoint.shared
		return nil
	}
	n.endpoint, err = cfg.newEndpoint(log.Logger)
	n.own = err == nil
	return err
}

// close posts done once the port, and an endpoint of the rank's own, are free.
func (n *network) close(done released) {
	if n.port != nil {
		n.port.Detach()
	}
	endpoint, self := n.endpoint, n.self
	if n.port = nil; !n.own {
		self.Post(done)
		return
	}
	go func() {
		_ = endpoint.Close()
		self.Post(done)
	}()
}

func (n *network) RootLink() (joining.RootLink, bool) { return n.endpoint.RootLink() }
func (n *network) Listen() (mesh.Address, error)      { return n.endpoint.Listen() }
func (n *network) dial(to mesh.Address) peers.Link    { return n.endpoint.Link(to) }

func (n *network) poll(link peers.Link) {
	if n.poller != nil {
		l, _ := link.(*mesh.Link)
		n.poller.Expect(l)
	}
}

// fitPoller tells the poller how many ranks of an epoch compete for its cores.
func (n *network) fitPoller(p *peers.Set) {
	if n.poller == nil {
		return
	}
	me, inProcess := p.Me(), 0
	if p.Table.Crowd <= spin.Cores() { // else it never polls, and a process of many ranks would count them for each
		for _, m := range p.Table.Members {
			if m.PID == me.PID && m.Host == me.Host {
				inProcess++
			}
		}
	}
	n.poller.SetRanks(p.Table.Crowd, inProcess)
}

func (n *network) DropPort() { n.port.Detach() }

func (n *network) NewPort() uint32 {
	self := n.self
	n.port = n.endpoint.Attach(func(event mesh.Event) { self.Post(event) })
	return n.port.Number()
}
