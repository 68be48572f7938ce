package launch

import (
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/cmd/muster/internal/uplink"
	"github.com/muster/muster/internal/testkit/memnet"
	"github.com/muster/muster/netio"
)

// spentLink returns a link that is closed. It stands for any whose messages a test carries.
func spentLink(f *testing.F) *uplink.Link {
	port, err := uplink.Listen(netio.Config{ID: testID(f, "127.0.0.1:1")}, "127.0.0.1:"+fmt.Sprint(freePort(f)))
	must(f, err)
	defer port.Close()
	dialer, err := uplink.NewDialer(netio.Config{ID: testID(f, port.Addr().String()), FailureTimeout: time.Minute})
	must(f, err)
	defer dialer.Close()
	link, err := dialer.Dial(f.Context())
	must(f, err)
	link.Close()
	return link
}

func freePort(f *testing.F) int {
	port, claim, err := reserve(quietPort)
	must(f, err)
	f.Cleanup(func() { _ = claim.Close() })
	return port
}

// FuzzWorkerReports gives a head and its supervisor lines from workers. Whatever they say, the
// head keeps within its limits, and comes to an end once they are gone and it is interrupted.
func FuzzWorkerReports(f *testing.F) {
	const (
		fresh   = `"Memory":{}`
		pool    = `"Memory":{"Job":"j","Reign":1,"Epoch":1,"Roster":[{"Instance":"a"}]}`
		attempt = `"Memory":{"Job":"j","Reign":1,"Running":true,"Roster":[{"Instance":"a"}]}`
	)
	worker := func(instance, terms, rest string) string {
		return fmt.Sprintf(`{"Identity":{"Instance":%q},"MasterPort":9,"Terms":{"Nodes":{"Min":1,"Max":2},"Ranks":2,"MaxRestarts":1,`+
			`"Grace":1000000000,"NodeTimeout":9000000000,"FailureTimeout":1000000000,%s},%s}`+"\n", instance, terms, rest)
	}
	for restart, memory := range map[string]string{`"Restart":"failed"`: pool, `"Restart":"never"`: pool, `"Restart":"all"`: attempt} {
		f.Add(worker("a", restart, fresh) + worker("b", restart, fresh) + worker("a", restart, `"Leaving":true`) + `{"Inquiry":true}`)
		f.Add(worker("a", restart+`,"Spares":9223372036854775807`, fresh))
		f.Add(worker("a", restart, `"Memory":{"Job":"j","Reign":1,"Running":true}`))
		f.Add(worker("a", restart, `"Memory":{"Job":"j","Reign":1,"Running":true,"Roster":[{"Instance":"a"},{"Instance":"a"},{},{},{}]}`))
		for _, lives := range []string{
			`{"Order":{"StartID":"s","Epoch":1}},{"Order":{"StartID":"t","Slot":1},"End":{"Exited":true,"Exit":{"Code":3}}}`,
			`{"Order":{"StartID":"s"}},{"Order":{"StartID":"t"}}`,
			`{"Order":{"StartID":"s"}},{"Order":{"StartID":"s","Slot":1}}`,
			`{"Order":{"StartID":"s","Epoch":1,"LastSeat":-7}},{"Order":{"StartID":"t","Slot":1,"Epoch":1,"LastSeat":99}}`,
		} {
			f.Add(worker("a", restart, memory+`,"Lives":[`+lives+`]`))
		}
	}
	link, id := spentLink(f), testID(f, "10.0.0.1:7000")
	f.Fuzz(func(t *testing.T, lines string) {
		synctest.Test(t, func(t *testing.T) {
			// It has no port, and probes nobody.
			h := &head{
				nodes: Span{1, 2, true}, say: func(...string) {}, records: &records{Recorder: history.NewRecorder()},
				root:  root.Config{ID: id, Net: netio.Settings{Transport: memnet.New(memnet.Config{}).Start(netip.MustParseAddr("10.0.0.1"))}},
				began: time.Now().Add(-time.Minute), woken: newBell(), fleet: fleet{byInstance: map[string]*machine{}},
			}
			connected := map[string]*machine{}
			for line := range strings.Lines(lines) {
				var r workerReport
				if json.Unmarshal([]byte(line), &r) != nil || r.Terms.Ranks > 8 || r.Terms.Spares > 8 && r.Terms.Spares < maxRanks { // only slower
					continue
				}
				if m := connected[r.Identity.Instance]; m != nil {
					h.hear(m, link, r, nil)
				} else {
					connected[r.Identity.Instance], _, _ = h.welcome(link, r)
				}
				settle(t, h)
			}
			for _, m := range connected {
				if m != nil {
					h.hear(m, link, workerReport{}, io.EOF)
				}
			}
			h.mu.Lock()
			for _, m := range h.fleet.machines {
				m.gone = true
			}
			h.stop(interrupt{Signal: syscall.SIGINT, Node: -1})
			h.mu.Unlock()
			for range 5 {
				settle(t, h)
			}
			if h.ending == nil {
				t.Fatal("the head does not end")
			} else if text := strings.Join(h.ending.Lines, "\n"); strings.Contains(text, "runtime error") && !strings.Contains(lines, "runtime error") {
				t.Fatal(text)
			}
		})
	})
}

// settle lets a head act for a second, and checks what it then knows and orders.
func settle(t *testing.T, h *head) {
	h.mu.Lock()
	for _, m := range h.fleet.machines {
		m.probing = true
	}
	if h.ending == nil {
		h.step(time.Now())
	}
	machines, slots := h.fleet.those(func(*machine) bool { return true }), h.terms.slots()
	if len(machines) > 0 && (slots < 1 || slots > maxRanks || len(h.fleet.roster) > h.nodes.Max*h.terms.Ranks) {
		t.Errorf("the head has taken on the terms %+v, and a roster of %d", h.terms, len(h.fleet.roster))
	}
	h.mu.Unlock()
	time.Sleep(time.Second)
	synctest.Wait()
	for _, m := range machines {
		o := h.ordersFor(m)
		for _, life := range o.Lives {
			if life.Slot < 0 || life.Slot >= slots {
				t.Errorf("slot %d of %d has an order", life.Slot, slots)
			}
		}
		checkRoundTrip(t, o)
	}
}
