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

// The values of --restart.
const (
	restartAll    = "all"
	restartFailed = "failed"
	restartNever  = "never"
)

var policies = map[string]supervisor.Policy{
	restartAll:    supervisor.RestartAll,
	restartFailed: supervisor.RestartFailed,
	restartNever:  supervisor.RestartNever,
}

// The values of Options.NodeRank that are no number.
const (
	AskNodeRank = -1 // the environment's, or else any
	AnyNodeRank = -2
)

// Options are the flags and arguments of muster run.
type Options struct {
	Outputs
	Command     []string
	Ranks       Span // on this host
	Spares      int
	Restart     string // "" for the default
	MaxRestarts int
	Grace       time.Duration
	Raw         bool
	// These are nil to leave it to their variables.
	VacancyTimeout, StuckTimeout *time.Duration

	Nodes       Span // 0 to ask the environment
	NodeRank    int
	Addr        string // "" to ask the environment
	NodeTimeout time.Duration

	placement environ.Placement
	// headed is set if the launchers are a head's workers, and form no group of their own.
	headed bool
}

func (o *Options) check() error {
	if o.Restart == "" {
		if o.Restart = restartAll; o.Ranks.Ranged || o.Nodes.Ranged || o.Spares > 0 {
			o.Restart = restartFailed
		}
	}
	_, known := policies[o.Restart]
	switch {
	case o.Ranks.Min < 1 || o.Ranks.Max > maxRanks:
		return fmt.Errorf("-n must give the number of ranks on this host, from 1 to %d", maxRanks)
	case o.Spares < 0 || o.Spares > maxRanks-o.Ranks.Max:
		return fmt.Errorf("--spares must be from 0 to %d, since a host runs at most %d processes", maxRanks-o.Ranks.Max, maxRanks)
	case len(o.Command) == 0 || o.Command[0] == "":
		return errors.New("no program to run: want muster run -n N -- PROGRAM [ARG...]")
	case !known:
		return fmt.Errorf("--restart %q: want all, failed or never", o.Restart)
	case o.Restart == restartAll && o.Spares > 0:
		return errors.New("--spares does not go with --restart all, which stops every rank anyway: use failed or never")
	case o.Restart == restartAll && o.Ranks.Min < o.Ranks.Max:
		return errors.New("-n MIN:MAX does not go with --restart all, which starts every rank again: use failed or never, or --nodes MIN:MAX")
	case o.MaxRestarts < 0:
		return errors.New("--max-restarts must not be negative")
	case o.Grace <= 0 || o.NodeTimeout <= 0:
		return errors.New("--grace and --node-timeout must be above zero")
	case o.VacancyTimeout != nil && *o.VacancyTimeout < 0 || o.StuckTimeout != nil && *o.StuckTimeout < 0:
		return errors.New("--vacancy-timeout and --stuck-timeout must not be negative")
	}
	return nil
}

func (o *Options) policy() supervisor.Policy { return policyOf(o.Restart, o.MaxRestarts) }

func policyOf(restart string, maxRestarts int) supervisor.Policy {
	if maxRestarts == 0 {
		return supervisor.RestartNever
	}
	return policies[restart]
}

// place fills in from the environment what the flags leave open.
func (o *Options) place(env environ.Env) (err error) {
	if err := o.askEnvironment(env); err != nil {
		return err
	}
	nodes := o.Nodes.Max
	switch {
	case nodes <= 1 && (o.NodeRank == 0 || o.NodeRank == AskNodeRank) && (!o.Nodes.Ranged || o.Addr == ""):
		o.Nodes, o.NodeRank = Span{Min: 1, Max: 1}, 0
		return nil
	case o.Ranks.Min < o.Ranks.Max:
		return errors.New("-n MIN:MAX is for one host: across hosts, give each the same -n N, and --nodes MIN:MAX")
	case nodes > limits.Size/o.Ranks.Max:
		return fmt.Errorf("--nodes %s with -n %d is more than %d ranks", &o.Nodes, o.Ranks.Max, limits.Size)
	case o.NodeRank >= nodes:
		return fmt.Errorf("--node-rank must say which of the %d hosts this is, from 0 to %d, or be any", nodes, nodes-1)
	case o.Addr == "" && o.NodeRank < 0:
		return errors.New("the launchers have nowhere to meet: set --addr or MUSTER_ADDR to the HOST:PORT of a muster root --nodes, or to one on host 0 with a --node-rank for each")
	case o.Addr == "":
		return errors.New("the launchers have nowhere to meet: set --addr or MUSTER_ADDR to a HOST:PORT on host 0")
	}
	if _, err := messages.NewID(o.Addr, ""); err != nil {
		return fmt.Errorf("--addr: %s", plain(err))
	}
	o.headed = o.NodeRank < 0 || o.Nodes.Ranged || o.Spares > 0
	return nil
}

func (o *Options) askEnvironment(env environ.Env) (err error) {
	if o.NodeRank == AnyNodeRank || o.NodeRank == AskNodeRank && o.Nodes == (Span{1, 1, true}) {
		if o.Nodes.Max == 0 {
			return errors.New("--node-rank any needs the root's --nodes: set --nodes")
		}
		// As for a launcher other than the first, only the address is open.
		o.placement, err = env.Place(environ.Placement{Nodes: max(o.Nodes.Max, 2), NodeRank: 1, Addr: o.Addr})
		o.Addr = o.placement.Addr
		return err
	}
	o.placement, err = env.Place(environ.Placement{Nodes: o.Nodes.Max, NodeRank: o.NodeRank, Addr: o.Addr})
	if o.NodeRank, o.Addr = o.placement.NodeRank, o.placement.Addr; o.Nodes.Max == 0 {
		o.Nodes = Span{Min: o.placement.Nodes, Max: o.placement.Nodes}
	}
	return err
}

// plain returns an error's text, to go inside a line that names muster already.
func plain(err error) string { return strings.TrimPrefix(err.Error(), "muster: ") }
