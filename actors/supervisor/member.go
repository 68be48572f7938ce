package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// Member is a way to run ranks. [Func], [Worker], [Actor] and [Process] are four.
type Member interface {
	// Start begins one rank. It runs in the supervisor's Receive, so it must not
	// block or keep ctx. When the rank has ended, call exit from any goroutine:
	// with nil if its work is done, or else with the reason. Only the first call
	// counts. A Start that has called exit itself may return nil.
	Start(ctx actor.Context, seat Seat, exit func(error)) Handle
}

// Handle stops what a Member has started. Its methods must not block, and may be
// called after the exit.
type Handle interface {
	// Stop asks the rank to end.
	Stop()
	// Kill forces it to. The exit must follow within a bounded time.
	Kill()
}

// Seat is what a member needs in order to join.
type Seat struct {
	// ID, Rank and Size go into the muster.Config or rank.Config. In a pool, Rank is AnyRank.
	ID         messages.ID
	Rank, Size int
	// Attempt is how many restarts the gang has had: 0 unless this is a replacement.
	Attempt int
	// StartID tells this start of the member from any other. A Member that runs
	// its rank in another process passes it on to the muster.Config or rank.Config,
	// as Environ does.
	StartID string
	// MinSize and the timeouts are those of the supervisor's Config, and go into the
	// member's as well.
	MinSize                      int
	VacancyTimeout, StuckTimeout time.Duration
	// Slot differs among the members that are alive at one time, so it can pick a device
	// or a port. It is below Size plus Spares, and equal to Rank unless that is AnyRank.
	Slot int
}

// Environ returns the variables from which muster.FromEnv reads the seat. They
// hold the secret.
func (s Seat) Environ() []string {
	rank := strconv.Itoa(s.Rank)
	if s.Rank == messages.AnyRank {
		rank = "any"
	}
	env := []string{"MUSTER_ID=" + s.ID.Token(), "MUSTER_RANK=" + rank, "MUSTER_SIZE=" + strconv.Itoa(s.Size), "MUSTER_START_ID=" + s.StartID}
	if s.MinSize > 0 || s.Rank == messages.AnyRank {
		env = append(env, "MUSTER_MIN_SIZE="+strconv.Itoa(cmp.Or(s.MinSize, s.Size)))
	}
	if s.VacancyTimeout > 0 {
		env = append(env, "MUSTER_VACANCY_TIMEOUT="+s.VacancyTimeout.String())
	}
	if s.StuckTimeout > 0 {
		env = append(env, "MUSTER_STUCK_TIMEOUT="+s.StuckTimeout.String())
	}
	return env
}

var errAbandoned = fmt.Errorf("did not stop when asked, and %w", rootctl.ErrAbandoned)

// Func is a Member that runs on a goroutine. An error or a panic is a failure,
// and the text of a panic's ends with its stack. Stop ends the context. A goroutine
// cannot be killed, so Kill abandons it.
type Func func(ctx context.Context, seat Seat) error

// Start implements Member.
func (f Func) Start(_ actor.Context, seat Seat, exit func(error)) Handle {
	ctx, cancel := context.WithCancel(starts.WithStart(context.Background(), seat.ID, seat.StartID))
	go func() {
		err := errors.New("called runtime.Goexit")
		defer func() {
			if r := recover(); r != nil {
				err = fault.Recovered(r)
			}
			cancel()
			exit(withStack(err))
		}()
		err = f(ctx, seat)
	}()
	return goroutine{cancel, exit}
}

type goroutine struct {
	cancel func()
	exit   func(error)
}

func (g goroutine) Stop() { g.cancel() }

func (g goroutine) Kill() {
	g.exit(errAbandoned)
	g.cancel()
}

const beforeStack = "\n\n"

// withStack adds the stack to the text of an error that comes of a panic, be that
// the member's own or one that muster.Run has recovered.
func withStack(err error) error {
	if p, ok := errors.AsType[*fault.Panic](err); ok {
		return fmt.Errorf("%w%s%s", err, beforeStack, p.Stack)
	}
	return err
}

// summary returns the text of a member's error on one line, without its stack.
func summary(err error) string {
	text := fault.Reason(err)
	if p, ok := errors.AsType[*fault.Panic](err); ok && p.Stack != nil {
		text = strings.Replace(text, beforeStack+string(p.Stack), "", 1)
	}
	return fault.Text(text)
}

// Process is a Member that runs as an OS process. Its failure is a
// *[messages.ExitError], or matches [messages.ErrCannotStart].
//
// On Unix each runs in a process group of its own. Stop sends the group SIGTERM
// and Kill SIGKILL, and the group is killed when the process exits or the
// supervisor's own process dies. It has no controlling terminal. On Windows both
// kill the process alone.
//
// On Linux, Kill waits up to 10 minutes for a core file that is being written, and a
// process that a debugger has stopped is not killed as frozen.
type Process struct {
	// Command returns a command that has not been started. The seat's variables
	// are added to its environment. The member exits only after all its output
	// has been written to the command's Stdout and Stderr. Like Member.Start, it
	// must not block.
	Command func(Seat) *exec.Cmd
	// Started, if set, is told the pid, on another goroutine.
	Started func(seat Seat, pid int)
}

// Start implements Member.
func (p Process) Start(_ actor.Context, seat Seat, exit func(error)) Handle {
	cmd := p.Command(seat)
	cmd.Env = append(cmd.Environ(), seat.Environ()...)
	hooks := process.Hooks{Exit: exit}
	if p.Started != nil {
		hooks.Started = func(pid int) { p.Started(seat, pid) }
	}
	return process.Start(cmd, hooks)
}
