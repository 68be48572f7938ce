package launch

import (
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// echo is how long further signals count as the first. One request often comes
// twice: timeout(1) signals its child and then its own group, and a hangup comes
// from both the shell and the terminal.
const echo = 250 * time.Millisecond

// interrupt is why a job was cancelled.
type interrupt struct {
	Signal syscall.Signal
	Node   int // -1 unless the launchers have numbers
	// On says where else the signal came, such as "node-b pid 977".
	On string `json:",omitempty"`
}

func (i interrupt) Error() string {
	text := fmt.Sprintf("stopped by signal %d (%v)", i.Signal, i.Signal)
	if i.Node >= 0 {
		text += fmt.Sprintf(" to the launcher of node %d", i.Node)
	} else if i.On != "" {
		text += " on " + i.On
	}
	return text
}

// interruptIn finds the interrupt in the text of an error, which is all that a
// root passes on of why it has ended a job.
func interruptIn(text string) (i interrupt, found bool) {
	_, signal, _ := strings.Cut(text, "stopped by signal ")
	_, node, _ := strings.Cut(signal, " to the launcher of node ")
	_, noSignal := fmt.Sscan(signal, &i.Signal)
	_, noNode := fmt.Sscan(node, &i.Node)
	return i, noSignal == nil && noNode == nil
}

// heeded returns those of the signals that this process was not started ignoring,
// as it is under nohup or in the background of a script. Call it before Notify,
// which would undo that, for the process's children too.
func heeded(signals ...os.Signal) []os.Signal {
	return slices.DeleteFunc(signals, signal.Ignored)
}

// watchSignals passes warnings on to the ranks, and stops the job at the first other
// signal, except that SIGTERM has a worker leave it. A later one kills the ranks.
func (l *launcher) watchSignals() {
	// A write to a closed stdout must fail, not end the launcher. Ignoring the
	// signal would do that too, but the ranks would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	// A shell has its background commands ignore both. Go remembers only the first.
	if signal.Ignored(syscall.SIGINT) {
		signal.Ignore(syscall.SIGQUIT)
	}
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(heeded(syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP), warnings...)...)
	here := interrupt{Node: -1}
	if l.headed {
		here.On = identity{Host: l.host.name, PID: os.Getpid()}.String()
	} else if l.Nodes.Max > 1 {
		here.Node = l.NodeRank
	}
	go func() {
		var first time.Time
		for sig := range signals {
			number, _ := sig.(syscall.Signal)
			switch {
			case slices.Contains(warnings, sig):
				if !l.host.warn(sig) {
					l.console.say(fmt.Sprintf("no rank here handles signal %d (%v), so none was sent it", number, number))
				}
			case sig == syscall.SIGTERM && l.headed && l.NodeRank != 0 && first.IsZero():
				first = time.Now()
				l.leaving.Store(true)
			case first.IsZero(), sig == syscall.SIGINT && l.leaving.Load() && here.Signal == 0:
				first, here.Signal = time.Now(), number
				l.cancel(here)
			case time.Since(first) > echo && sig != syscall.SIGHUP:
				l.host.kill()
			}
		}
	}()
}
