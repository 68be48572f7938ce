package launch

import (
	"cmp"
	"maps"
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

// defaultEnviron returns the variables that a rank gets unless the user has set them.
func defaultEnviron(ranks int, users []string) []string {
	environ := []string{
		// Threads that no core is free for only wake each other in vain.
		"GOMAXPROCS=" + strconv.Itoa(max(runtime.GOMAXPROCS(0)/ranks, 1)),
		// By this, PyTorch knows that the ranks have been started for it.
		"TORCHELASTIC_RUN_ID=none",
		// Python buffers what it prints to a pipe, and loses it in a crash.
		"PYTHONUNBUFFERED=1",
	}
	// With this, a collective that times out ends its rank. It would override the name
	// that it had before PyTorch 2.2.
	if !slices.ContainsFunc(users, func(v string) bool { return strings.HasPrefix(v, "NCCL_ASYNC_ERROR_HANDLING=") }) {
		environ = append(environ, "TORCH_NCCL_ASYNC_ERROR_HANDLING=1")
	}
	if ranks > 1 {
		environ = append(environ, "OMP_NUM_THREADS=1") // as under torchrun
	}
	return environ
}

// timeoutsEnviron passes on the flags that stand for variables.
func (o *Options) timeoutsEnviron() (environ []string) {
	if o.VacancyTimeout != nil {
		environ = append(environ, "MUSTER_VACANCY_TIMEOUT="+o.VacancyTimeout.String())
	}
	if o.StuckTimeout != nil {
		environ = append(environ, "MUSTER_STUCK_TIMEOUT="+o.StuckTimeout.String())
	}
	return environ
}

// layout is where a rank of a job of fixed size stands, in torchrun's terms.
type layout struct {
	Node, Nodes int
	MasterAddr  string // the root's host, if empty
	MasterPort  int
	Restarts    int
}

// torchrunEnviron gives a member of a pool no rank or size, since those would change under it.
func (h *host) torchrunEnviron(seat supervisor.Seat, at layout) (environ []string) {
	numbers := map[string]int{
		"LOCAL_RANK":                 seat.Slot,
		"LOCAL_WORLD_SIZE":           h.opts.Ranks.Max + h.opts.Spares,
		"TORCHELASTIC_RESTART_COUNT": seat.Attempt,
		"TORCHELASTIC_MAX_RESTARTS":  h.opts.MaxRestarts,
	}
	if seat.Rank != messages.AnyRank {
		rootHost, _, _ := net.SplitHostPort(seat.ID.Addr()) // an ID's address is well formed
		environ = []string{"MASTER_ADDR=" + cmp.Or(at.MasterAddr, rootHost), "ROLE_NAME=default"}
		maps.Copy(numbers, map[string]int{
			"MASTER_PORT":                at.MasterPort,
			"RANK":                       seat.Rank,
			"WORLD_SIZE":                 seat.Size,
			"ROLE_RANK":                  seat.Rank,
			"ROLE_WORLD_SIZE":            seat.Size,
			"GROUP_RANK":                 at.Node,
			"GROUP_WORLD_SIZE":           at.Nodes,
			"TORCHELASTIC_RESTART_COUNT": at.Restarts,
		})
	}
	for name, value := range numbers {
		environ = append(environ, name+"="+strconv.Itoa(value))
	}
	return environ
}
