package launch

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/internal/process"
)

// echo is how long further signals count as the first. One request often comes
// twice: timeout(1) signals its child and then its own group, and a hangup comes
// from both the shell and the terminal.
const echo = 250 * time.Millisecond

// interrupt is why a job was cancelled.
type interrupt struct {
	Signal syscall.Signal
	Node   int // -1 in a job on one host
}

func (i interrupt) Error() string {
	text := fmt.Sprintf("stopped by signal %d (%v)", i.Signal, i.Signal)
	if i.Node >= 0 {
		text += fmt.Sprintf(" to the launcher of node %d", i.Node)
	}
	return text
}

// watchSignals returns a context that ends at the first signal to stop, with an
// interrupt as its cause. A later one kills the ranks.
func watchSignals(h *host) context.Context {
	// A write to a closed stdout must fail, not end the launcher. Ignoring the
	// signal would do that too, but the ranks would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append([]os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT}, passedOn...)...)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		var first time.Time
		for sig := range signals {
			switch {
			case slices.Contains(passedOn, sig):
				h.each(func(p *process.Process) { p.Signal(sig) })
			case first.IsZero():
				first = time.Now()
				number, _ := sig.(syscall.Signal)
				cancel(interrupt{Signal: number, Node: -1})
			case time.Since(first) > echo && sig != syscall.SIGHUP:
				h.kill()
			}
		}
	}()
	return ctx
}
