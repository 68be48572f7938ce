package launch

import (
	"net"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/supervisor"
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

func (h *host) torchrunEnviron(seat supervisor.Seat, localRank, masterPort int) []string {
	master, _, _ := net.SplitHostPort(seat.ID.Addr()) // an ID's address is well formed
	environ := []string{"MASTER_ADDR=" + master, "ROLE_NAME=default"}
	for name, value := range map[string]int{
		"MASTER_PORT":                masterPort,
		"RANK":                       seat.Rank,
		"WORLD_SIZE":                 seat.Size,
		"ROLE_RANK":                  seat.Rank,
		"ROLE_WORLD_SIZE":            seat.Size,
		"LOCAL_RANK":                 localRank,
		"LOCAL_WORLD_SIZE":           h.opts.Ranks,
		"GROUP_RANK":                 h.opts.NodeRank,
		"GROUP_WORLD_SIZE":           h.opts.Nodes,
		"TORCHELASTIC_RESTART_COUNT": seat.Attempt,
		"TORCHELASTIC_MAX_RESTARTS":  h.opts.MaxRestarts,
	} {
		environ = append(environ, name+"="+strconv.Itoa(value))
	}
	return environ
}
