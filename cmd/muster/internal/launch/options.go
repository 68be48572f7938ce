package launch

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/messages"
)

// maxRanks bounds one launcher's ranks. Each costs it a thread, and Go ends a
// program at 10,000 of those.
const maxRanks = 4096

var policies = map[string]supervisor.Policy{
	"all":    supervisor.RestartAll,
	"failed": supervisor.RestartFailed,
	"never":  supervisor.RestartNever,
}

// Options are the flags and arguments of muster run.
type Options struct {
	Command     []string
	Ranks       int // on this host
	Restart     string
	MaxRestarts int
	Grace       time.Duration
	LogDir      string
	Raw         bool

	Nodes       int    // 0 to ask the environment
	NodeRank    int    // -1 to ask the environment
	Addr        string // "" to ask the environment
	NodeTimeout time.Duration

	placement environ.Placement
}

func (o *Options) check() error {
	_, known := policies[o.Restart]
	switch {
	case o.Ranks < 1 || o.Ranks > maxRanks:
		return fmt.Errorf("-n must give the number of ranks on this host, from 1 to %d", maxRanks)
	case len(o.Command) == 0 || o.Command[0] == "":
		return errors.New("no program to run: want muster run -n N -- PROGRAM [ARG...]")
	case !known:
		return fmt.Errorf("--restart %q: want all, failed or never", o.Restart)
	case o.MaxRestarts < 0:
		return errors.New("--max-restarts must not be negative")
	case o.Grace <= 0 || o.NodeTimeout <= 0:
		return errors.New("--grace and --node-timeout must be above zero")
	}
	return nil
}

func (o *Options) policy() supervisor.Policy {
	if o.MaxRestarts == 0 {
		return supervisor.RestartNever
	}
	return policies[o.Restart]
}

// place fills in from the environment what the flags leave open.
func (o *Options) place(env environ.Env) (err error) {
	if o.placement, err = env.Place(environ.Placement{Nodes: o.Nodes, NodeRank: o.NodeRank, Addr: o.Addr}); err != nil {
		return err
	}
	o.Nodes, o.NodeRank, o.Addr = o.placement.Nodes, o.placement.NodeRank, o.placement.Addr
	switch {
	case o.Nodes <= 1 && o.NodeRank <= 0:
		o.Nodes, o.NodeRank = 1, 0
		return nil
	case o.Nodes > limits.Size/o.Ranks:
		return fmt.Errorf("--nodes %d with -n %d is more than %d ranks", o.Nodes, o.Ranks, limits.Size)
	case o.NodeRank < 0 || o.NodeRank >= o.Nodes:
		return fmt.Errorf("--node-rank must say which of the %d hosts this is, from 0 to %d", o.Nodes, o.Nodes-1)
	case o.Addr == "":
		return errors.New("the launchers have nowhere to meet: set --addr or MUSTER_ADDR to a HOST:PORT on host 0")
	}
	if _, err := messages.NewID(o.Addr, ""); err != nil {
		return fmt.Errorf("--addr: %s", plain(err))
	}
	return nil
}

// plain returns an error's text, to go inside a line that names muster already.
func plain(err error) string { return strings.TrimPrefix(err.Error(), "muster: ") }
