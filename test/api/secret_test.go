package api_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

func TestWrongSecretIsRejectedAtOnce(t *testing.T) {
	j := newJob(t, 2)
	waiting := j.join(0)
	j.awaitState(messages.RankJoining, 0)
	for _, secret := range []string{"guess", ""} {
		wrong, err := muster.NewID(j.id.Addr(), secret)
		must(t, err)
		fails(t, j.join(0, func(c *muster.Config) { c.ID = wrong }).err()).is(muster.ErrRejected).says("secret")
		fails(t, errorOf(muster.Status(j.ctx, wrong))).is(muster.ErrRejected)
		fails(t, errorOf(muster.Stacks(j.ctx, wrong, 0))).is(muster.ErrRejected)
	}
	healthy(j.ctx, t, j.join(1).value(), waiting.value())
}

func TestRootMustProveTheSecretToo(t *testing.T) {
	j := rootless(t, 1)
	open, err := muster.ParseID(j.id.Addr())
	must(t, err)
	secret := j.id
	j.listen(muster.RootConfig{ID: open})
	fails(t, j.join(0, func(c *muster.Config) { c.ID = secret }).err()).is(muster.ErrRejected)
}

func TestRankIsNotMistakenForTheRoot(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	groups := j.form()
	astray, err := muster.NewID(groups[0].Member(0).Addr, j.id.Secret())
	must(t, err)
	err = j.joinUntil(within(t, time.Second), 1, func(c *muster.Config) { c.ID = astray }).err()
	if !errors.Is(err, muster.ErrNoRoot) && !errors.Is(err, muster.ErrRejected) {
		t.Errorf("got %v", err)
	}
	healthy(j.ctx, t, groups...)
}

func TestSecretIsNeverSentOrLogged(t *testing.T) {
	var log logbook
	j := rootless(t, 2, log.record).cabled()
	rootCable := testjob.NewCable(t)
	j.listen(muster.RootConfig{ID: j.id, Logger: zerolog.New(&log), Net: muster.NetSettings{Transport: rootCable}})
	groups := j.form()
	healthy(j.ctx, t, groups...)
	seen := fmt.Sprintf("%v %+v %#[2]v %s", j.join(0).err(), j.config(0), &log)
	for _, cable := range append(j.cables, rootCable) {
		seen += string(bytes.Join(cable.Recorded(), nil))
	}
	if strings.Contains(seen, j.id.Secret()) {
		t.Errorf("the secret shows in %q", seen)
	}
}

// knock connects to one of the test's own listeners and writes to it.
func knock(t *testing.T, addr string, data []byte) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, _ = conn.Write(data) // the listener may hang up first
	return conn
}

func awaitHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(testjob.Patience)))
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection was never dropped")
	}
}

func TestUnauthenticatedConnectionsAreDropped(t *testing.T) {
	var log logbook
	j := rootless(t, 2, log.record).cabled()
	j.listen(muster.RootConfig{ID: j.id, Logger: zerolog.New(&log)})
	groups := j.form()
	healthy(j.ctx, t, groups...)
	probes := append(j.cables[0].Recorded(), j.cables[1].Recorded()...) // replays
	probes = append(probes,
		[]byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"),
		binary.AppendUvarint(nil, 1<<40), binary.BigEndian.AppendUint64(nil, 1<<40), binary.LittleEndian.AppendUint64(nil, 1<<40),
		make([]byte, 64), pattern(1, 64*kib))
	logged, heap := strings.Count(log.String(), "\n"), liveHeap()
	for _, addr := range []string{j.id.Addr(), groups[0].Member(0).Addr, groups[1].Member(1).Addr} {
		for range 10 {
			testjob.Reset(knock(t, addr, nil))
			for _, probe := range probes {
				// A prefix of a valid hello may be given time to go on; this one cannot be.
				awaitHangUp(t, knock(t, addr, append(bytes.Clone(probe), pattern(2, kib)...)))
			}
		}
	}
	healthy(j.ctx, t, groups...)
	heapGrewAtMost(t, heap, 4*mib)
	if lines := strings.Count(log.String(), "\n") - logged; lines == 0 || lines > 60 {
		t.Errorf("%d connections made %d log lines:\n%s", 30*(len(probes)+1), lines, &log)
	}
}

func TestSilentConnectionsHoldNobodyUp(t *testing.T) {
	j := newJob(t, 3, tcpOnly)
	heap := liveHeap()
	for range 300 {
		knock(t, j.id.Addr(), nil)
	}
	groups := j.form()
	for range 300 {
		knock(t, groups[0].Member(0).Addr, nil)
	}
	healthy(j.ctx, t, groups...)
	healthy(j.ctx, t, values(rejoin(j.ctx, t, groups...))...)
	heapGrewAtMost(t, heap, 8*mib)
}
