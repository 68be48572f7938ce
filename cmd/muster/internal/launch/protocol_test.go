package launch

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/messages"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func testID(tb testing.TB, addr string) messages.ID {
	id, err := messages.NewID(addr, "secret")
	must(tb, err)
	return id
}

// checkRoundTrip holds that a message which is passed on does not change at the next hop.
func checkRoundTrip[T any](t *testing.T, message T) {
	t.Helper()
	hop := func(sent T) (got T, line []byte) {
		line, err := json.Marshal(sent)
		must(t, errors.Join(err, json.Unmarshal(line, &got)))
		return got, line
	}
	got, _ := hop(message)
	got, first := hop(got)
	if _, second := hop(got); string(first) != string(second) {
		t.Errorf("%s becomes %s", first, second)
	}
}

// idleLauncher returns node 1 of two, with two ranks whose program cannot start. Done waits
// for those, checks all that it has printed, and returns how many slots it has used.
func idleLauncher(t *testing.T) (l *launcher, done func() (slots int)) {
	o := Options{Command: []string{"./none"}, Ranks: Span{Min: 2, Max: 2}, Nodes: Span{Min: 2, Max: 2}, NodeRank: 1, Addr: "127.0.0.1:1", Restart: restartAll}
	lines := &outlet{idle: newBell()}
	out := &console{stdout: io.Discard, stderr: io.Discard, out: lines, err: lines, own: make(chan []byte, maxQueued)}
	l = &launcher{Options: o, env: func(string) string { return "" }, console: out, records: &records{Recorder: history.NewRecorder()}, cancel: func(error) {}}
	l.host = newHost(o, nil, out, l.records.Recorder)
	l.host.program = &exec.Cmd{Path: o.Command[0], Args: o.Command, Err: exec.ErrNotFound}
	l.listed.Do(func() {})
	return l, func() int {
		l.host.exits.Wait()
		l.host.renames.Wait()
		for len(out.own) > 0 {
			for line := range strings.Lines(string(<-out.own)) {
				if text, own := strings.CutPrefix(line, "muster: "); !own || strings.ContainsFunc(text[:len(text)-1], func(r rune) bool { return !unicode.IsGraphic(r) }) {
					t.Errorf("it prints %q", line)
				}
			}
		}
		return len(l.host.last)
	}
}

// FuzzHeadOrders holds that a worker runs each order once, and only in the slots that it has.
func FuzzHeadOrders(f *testing.F) {
	f.Add(`{"Memory":{"Job":"j"},"Lives":[{"StartID":"a","Rank":-1,"Seat":3,"Stop":true},{"StartID":"b","Slot":1,"Kill":true,"Frozen":1},{"Slot":2},{"Slot":-1}]}`)
	f.Add(`{"Memory":{},"Lives":[{"StartID":"a"},{"StartID":"b"}]}`)
	f.Add(`{"Notes":["a\nb\u001b[2J"],"Interrupt":{"Signal":2},"Outcome":{"Code":1,"Lines":["\u009b"]},"History":{"Source":"s","Next":-1,"Events":[{"event":"loss"}]}}`)
	f.Fuzz(func(t *testing.T, line string) {
		var o headOrders
		if json.Unmarshal([]byte(line), &o) != nil {
			return
		}
		checkRoundTrip(t, o)
		l, done := idleLauncher(t)
		w := &worker{launcher: l, changed: newBell()}
		w.slots = newSlots(l.host, testID(t, l.Addr), l.terms(), &w.mu, w.changed)
		w.obey(o)
		if o.Outcome != nil {
			l.console.sayVerdict(o.Outcome.Lines)
		}
		w.mu.Lock()
		ordered := map[int]bool{}
		for _, want := range w.slots.orders {
			if ordered[want.Slot] {
				t.Errorf("slot %d has two orders, which would start each other for ever", want.Slot)
				w.slots.close()
			}
			ordered[want.Slot] = true
		}
		w.mu.Unlock()
		if used := done(); used != len(ordered) || used > l.Ranks.Max || w.slots.busy() {
			t.Errorf("%d slots were used for the orders %+v", used, w.slots.orders)
		}
		checkRoundTrip(t, workerReport{Lives: w.slots.states(), Memory: &w.memory})
	})
}

// FuzzOrders holds that an agent starts no rank but those of its node.
func FuzzOrders(f *testing.F) {
	for _, rest := range []string{
		`[1,2]},"Lives":[{"Rank":1,"StartID":"a"},{"Rank":2,"Attempt":1,"Kill":true}]}`, `[1,2]},"Lives":[{"Rank":0},{"Rank":3}]}`, `[1]}}`, `[]}}`, `[-5,2]}}`,
	} {
		f.Add(`{"Job":{"RootPort":9,"Ranks":` + rest)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var o orders
		if json.Unmarshal([]byte(data), &o) != nil {
			return
		}
		checkRoundTrip(t, o)
		l, done := idleLauncher(t)
		a := newAgent(l)
		err := a.carryOut(o)
		if done(); err != nil {
			return
		}
		first, end := a.job.span(l.NodeRank)
		if first < 1 || end > limits.Size || slices.ContainsFunc(a.report().Lives, func(r lifeReport) bool { return r.Rank < first || r.Rank >= end || !r.Exited }) {
			t.Errorf("the node of the ranks from %d up to %d reports %+v", first, end, a.report())
		}
	})
}

// FuzzHellos holds that launchers agree only on a job that can be, and that a report ends
// no rank of another node.
func FuzzHellos(f *testing.F) {
	f.Add(`[{"Ranks":1,"Job":{"Ranks":[1,2],"Done":[0,1],"Version":1,"Restarts":1,"Resting":true}},{"Ranks":2}]`,
		`{"Lives":[{"Rank":0,"Exited":true},{"Rank":1,"Exited":true},{"Rank":2,"Exited":true,"Other":{}},{"Rank":9}],"Interrupt":{"Signal":2}}`)
	f.Add(`[{"Ranks":1},{"Ranks":-2}]`, `{}`)
	f.Add(`[{"Ranks":1},{"Ranks":9223372036854775807}]`, `{}`)
	f.Fuzz(func(t *testing.T, greetings, fromLast string) {
		var hellos []hello
		var r report
		if json.Unmarshal([]byte(greetings), &hellos) != nil || len(hellos) < 2 || json.Unmarshal([]byte(fromLast), &r) != nil {
			return
		}
		known, err := agree(hellos)
		if err != nil {
			return
		}
		size := known.size()
		if slices.Min(known.Ranks) < 1 || size < len(hellos) || size > limits.Size || known.Restarts < 0 || known.Done.Has(size) {
			t.Fatalf("they agree on %+v", known)
		}
		checkRoundTrip(t, known)
		first, end := known.span(len(hellos) - 1)
		c := &coordinator{changed: newBell(), cancel: func(error) {}, job: known, nodes: []nodeState{{first: first, end: end}}, lives: make([]*remoteLife, size)}
		for _, rank := range []int{0, first - 1, first, end - 1} {
			c.lives[rank] = &remoteLife{order: order{Rank: rank}, exit: func(error) {
				if rank < first {
					t.Errorf("the node with the ranks from %d has ended rank %d", first, rank)
				}
			}}
		}
		c.take(0, r)
	})
}

// FuzzRelayed holds that only a launcher of the last epoch stops the job, and only as itself.
func FuzzRelayed(f *testing.F) {
	for _, node := range []string{"0", "1", "2", "-1"} {
		f.Add([]byte(`{"Instance":"b","Interrupt":{"Signal":2,"Node":` + node + `}}`))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var r relay
		r.hellos.Store(&[]hello{{Instance: "a"}, {Instance: "b"}})
		conn := &replay{data: bytes.NewReader(data)}
		var stopped error
		r.take(conn, func(err error) { stopped = err })
		var m relayed
		err := json.NewDecoder(bytes.NewReader(data[:min(len(data), maxRelayed)])).Decode(&m)
		sound := err == nil && (m.Instance == "a" && m.Interrupt.Node == 0 || m.Instance == "b" && m.Interrupt.Node == 1)
		if sound != errors.Is(stopped, m.Interrupt) || !sound && stopped != nil || len(data)-conn.data.Len() > maxRelayed {
			t.Errorf("%q gives %v", data, stopped)
		}
	})
}

// replay is a connection whose peer has sent data, and reads nothing.
type replay struct {
	net.Conn
	data *bytes.Reader
}

func (r *replay) Read(p []byte) (int, error) { return r.data.Read(p) }
func (*replay) Write(p []byte) (int, error)  { return len(p), nil }
func (*replay) SetDeadline(time.Time) error  { return nil }
func (*replay) Close() error                 { return nil }

// FuzzInterruptIn finds an interrupt again in whatever a root wraps it in.
func FuzzInterruptIn(f *testing.F) {
	f.Add("muster: join: aborted: the job was ", uint8(15), uint16(3))
	f.Fuzz(func(t *testing.T, before string, signal uint8, node uint16) {
		want := interrupt{Signal: syscall.Signal(signal), Node: int(node)}
		_, inBefore := interruptIn(before)
		if strings.Contains(before, "stopped by signal ") {
			return
		}
		if got, found := interruptIn(before + want.Error()); inBefore || !found || got != want {
			t.Errorf("%+v after %q reads as %+v", want, before, got)
		}
	})
}
