package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/muster/muster/cmd/muster/internal/uplink"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/netio"
)

const (
	// tick is how often workers and heads look at their clocks.
	tick = 50 * time.Millisecond
	// maxRedial bounds the pause between two dials of the head.
	maxRedial = 500 * time.Millisecond
	// headWait is how long a worker that is to stop waits for the head to see to that.
	headWait = time.Second
)

// worker is a launcher in a job whose machines come and go.
type worker struct {
	*launcher
	dialer  *uplink.Dialer
	changed bell
	ended   chan outcome

	mu     sync.Mutex
	report workerReport // but for Memory and Lives
	memory memory
	slots  *slots
	head   string
	link   *uplink.Link // nil while there is none
	led    bool         // that link's head has the job
	// These are when a head, and one that has the job, were last heard from.
	heardAt, ledAt time.Time
	trouble        error // why there is no link

	leavingAt, interruptedAt, busyAt time.Time
}

func (l *launcher) runWorker(ctx context.Context) outcome {
	defer l.host.stop()
	id, err := l.env.NewID(l.Addr)
	if err != nil {
		return failure("--addr: %s", plain(err))
	}
	if l.NodeRank == 0 {
		h, err := openHead(id, l.rootConfig(id).Listen, l.Nodes, l.settings, l.log, func(...string) {}, l.records)
		if err != nil {
			return failure("--addr: %s", plain(err))
		}
		go h.run()
		defer h.awaitFarewells()
	}
	now, terms := time.Now(), l.terms()
	w := &worker{launcher: l, changed: newBell(), ended: make(chan outcome, 1), heardAt: now, ledAt: now}
	w.report = workerReport{Identity: identity{Instance: rand.Text(), Host: l.host.name, PID: os.Getpid()}, Terms: terms}
	w.slots = newSlots(l.host, id, terms, &w.mu, w.changed)
	if w.dialer, err = uplink.NewDialer(netio.Config{ID: id, Settings: l.settings.Net, FailureTimeout: terms.FailureTimeout, Logger: l.log}); err != nil {
		return failure("%s", plain(err))
	}
	defer w.dialer.Close()
	l.list(id, l.Nodes.Max*l.Ranks.Max)
	linked, unlink := context.WithCancel(context.Background())
	defer unlink()
	go w.stayInTouch(linked)

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case end := <-w.ended:
			w.mu.Lock()
			defer w.mu.Unlock()
			w.slots.close()
			return end
		case <-ticker.C:
			w.watch(ctx, time.Now())
		}
	}
}

func (w *worker) end(o outcome) {
	select {
	case w.ended <- o:
	default: // the first counts
	}
}

// watch does what signals and the passing of time call for.
func (w *worker) watch(ctx context.Context, now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.link != nil {
		if w.heardAt = w.link.Heard(); w.led {
			w.ledAt = w.heardAt
		}
	}
	if w.slots.notePIDs(); w.slots.busy() {
		w.busyAt = now
	}
	switch {
	case ctx.Err() != nil:
		w.heedInterrupt(context.Cause(ctx), now)
	case w.leaving.Load():
		w.heedDeparture(now)
	}
	terms := w.report.Terms
	if !terms.pooled() && now.Sub(w.ledAt) >= terms.FailureTimeout && w.slots.cutOff() {
		w.notify(fmt.Sprintf("out of touch with the job's root for %v: killing the ranks here, since the next attempt may begin without them", terms.FailureTimeout))
	}
	switch {
	case w.link == nil && now.Sub(w.heardAt) >= w.NodeTimeout:
		end := failure("the job failed: no root has answered at %s for %v", w.Addr, w.NodeTimeout)
		if w.trouble != nil {
			end.Lines = append(end.Lines, "the last try: "+plain(w.trouble))
		}
		w.end(end)
	case w.slots.busy() && now.Sub(w.ledAt) >= w.NodeTimeout:
		w.end(failure("the job failed: the root at %s has not taken it over within %v", w.Addr, w.NodeTimeout))
	}
}

// heedInterrupt has the head stop the job. Without one it stops this host's part.
func (w *worker) heedInterrupt(cause error, now time.Time) {
	if w.interruptedAt.IsZero() {
		i, _ := errors.AsType[interrupt](cause)
		w.interruptedAt, w.report.Interrupt = now, &i
		w.changed.ring()
	}
	overdue := now.Sub(w.interruptedAt) >= headWait
	if overdue {
		w.host.each((*process.Process).Stop)
	}
	if w.link == nil && (overdue || w.head == "") {
		w.end(cancelled(cause))
	}
}

// heedDeparture gives the job half of Grace to let this host go, and its ranks the rest.
func (w *worker) heedDeparture(now time.Time) {
	if w.leavingAt.IsZero() {
		w.leavingAt, w.report.Leaving = now, true
		w.changed.ring()
	}
	waited := now.Sub(w.leavingAt)
	if waited >= w.Grace/2 && w.slots.stop() && w.report.Terms.pooled() {
		w.notify(fmt.Sprintf("the job has not let this host go within %v, half of --grace: stopping the ranks here", w.Grace/2))
	}
	if waited >= w.Grace {
		w.host.each((*process.Process).Kill)
	}
	if !w.slots.busy() && (w.link == nil || waited >= w.Grace && now.Sub(w.busyAt) >= headWait) {
		w.end(departed())
	}
}

// stayInTouch keeps a link to whichever head answers at the job's address.
func (w *worker) stayInTouch(ctx context.Context) {
	began, complained := time.Now(), false
	for pause := tick; ctx.Err() == nil; pause = min(2*pause, maxRedial) {
		dialing, cancel := context.WithTimeout(ctx, w.terms().FailureTimeout+headWait)
		link, err := w.dialer.Dial(dialing)
		cancel()
		if errors.Is(err, uplink.ErrPlainRoot) {
			w.end(failure("the root at %s takes no launchers that come and go: start it as muster root --nodes %s, or give each launcher a --node-rank", w.Addr, &w.Nodes))
			return
		} else if errors.Is(err, netio.ErrRejected) {
			w.end(failure("rejected by the root at %s: %s", w.Addr, plain(err)))
			return
		}
		if err == nil {
			if err = w.follow(ctx, link); err == nil || ctx.Err() != nil {
				return
			} else if errors.Is(err, io.EOF) {
				err = errors.New("its connection closed")
			}
			w.notify(fmt.Sprintf("lost the root at %s (%s); waiting up to %v for one", w.Addr, plain(err), w.NodeTimeout))
			pause, complained = tick/2, true
		} else if !complained && time.Since(began) >= headWait {
			w.console.say(fmt.Sprintf("waiting up to %v for a root at %s (%s)", w.NodeTimeout, w.Addr, plain(err)))
			complained = true
		}
		w.mu.Lock()
		w.link, w.led, w.trouble = nil, false, err
		w.slots.dropOrders()
		w.mu.Unlock()
		time.Sleep(pause)
	}
}

// follow obeys one head. It returns nil if the worker has come to its end.
func (w *worker) follow(ctx context.Context, link *uplink.Link) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, link.Close)
	var greeting headOrders
	if err := link.Receive(&greeting); err != nil {
		return err
	}
	if err := w.meet(link, greeting.Head); err != nil {
		w.end(failure("%s", plain(err)))
		return nil
	}
	first := true
	go w.changed.each(ctx, func() error {
		w.mu.Lock()
		report := w.report
		if report.Lives, report.MasterPort = w.slots.states(), w.slots.offeredPort(); first {
			report.Memory, report.History, first = new(w.memory), w.records.Cursor(), false
		}
		w.mu.Unlock()
		return link.Send(report)
	})
	for {
		var o headOrders
		if err := link.Receive(&o); err != nil {
			return err
		}
		if w.obey(o); o.Outcome != nil {
			w.end(*o.Outcome)
			return nil
		}
	}
}

func (w *worker) meet(link *uplink.Link, head string) (err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if head != w.head {
		w.report.Moves++
	}
	if w.head == "" {
		w.report.Identity.Address, err = w.dialer.Listen()
	} else {
		w.notify("in touch with a root again")
	}
	w.head, w.link = head, link
	return err
}

func (w *worker) obey(o headOrders) {
	w.takeNews(o.Notes, o.History, o.Stacks, o.Interrupt)
	w.mu.Lock()
	defer w.mu.Unlock()
	if o.Memory != nil && o.Outcome == nil {
		w.memory, w.led, w.ledAt = *o.Memory, true, time.Now()
		w.slots.carryOut(o.Lives)
	}
}

// departed is the outcome of a worker that has left on SIGTERM. Its code is not 0, which
// would tell a scheduler that the job's work is done.
func departed() outcome {
	return outcome{Code: codeTerminated, Lines: []string{"this host has left the job, as SIGTERM asked"}}.leaving()
}

func hostName() string {
	name, _ := os.Hostname() // the pid still tells something
	return fault.Text(name)
}
