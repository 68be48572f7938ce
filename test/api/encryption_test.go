package api_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

const confidential = "the weights of the model "

func encryptedJob(t *testing.T, size int, options ...option) *job {
	t.Helper()
	j := &job{t: t, ctx: bounded(t), size: size, options: options}
	j.listen(muster.RootConfig{Listen: loopback, Encrypt: true})
	return j
}

// exchange sends text of each size both ways between two ranks, and broadcasts it.
func exchange(j *job, groups []*muster.Group, sizes ...int) {
	for _, size := range sizes {
		text := bytes.Repeat([]byte(confidential), size/len(confidential)+1)[:size]
		each(j.t, groups, func(g *muster.Group) error {
			sending := g.StartSend(j.ctx, 1-g.Rank(), 0, text)
			if err := errors.Join(recvExactly(j.ctx, g, 1-g.Rank(), 0, text), muster.WaitAll(sending)); err != nil {
				return err
			}
			got, err := g.Broadcast(j.ctx, 0, text[:size*(1-g.Rank())])
			return errors.Join(err, sameBytes("broadcast", got, text))
		})
	}
}

func TestRelayCannotReadAnEncryptedJob(t *testing.T) {
	t.Run("a plain one it can", func(t *testing.T) {
		r := &relay{}
		j := r.between(newJob(t, 2))
		exchange(j, j.form(), 100)
		equal(t, "the relay has seen the text", r.hasSeen(confidential), true)
	})
	throughRelays(t, func(t *testing.T, r *relay) {
		j := r.between(encryptedJob(t, 2))
		exchange(j, j.form(), 0, 100, 16*kib, 16*kib+1, 128*kib+1, 3*mib+5)
		equal(t, "the relay has seen TLS begin", r.hasSeen("\x16\x03\x01"), true)
		for _, text := range []string{confidential, j.id.Secret(), "muster"} {
			equal(t, "the relay has seen "+text, r.hasSeen(text), false)
		}
	})
}

func TestAlteredByteEndsAnEncryptedLink(t *testing.T) {
	for name, c := range map[string]struct {
		alter  func(record []byte)
		silent bool
	}{
		"payload": {alter: func(r []byte) { r[len(r)/2] ^= 1 }},
		"type":    {alter: func(r []byte) { r[0] ^= 1 }},
		"version": {alter: func(r []byte) { r[2] ^= 1 }},
		"shorter": {alter: func(r []byte) { r[3] = 0 }},
		// The reader waits for the rest, and heartbeats would take minutes to make it up.
		"longer": {alter: func(r []byte) { r[3] |= 0x30 }, silent: true},
	} {
		t.Run(name, func(t *testing.T) {
			var options []option
			if c.silent {
				if testing.Short() {
					t.Skip("takes seconds")
				}
				options = []option{impatient}
			}
			throughRelays(t, func(t *testing.T, r *relay) {
				j := r.between(encryptedJob(t, 2, options...))
				groups := j.form()
				exchange(j, groups, 100)
				r.alterNext(func(read []byte) {
					for len(read) > 5 && read[3] == 0 { // short records, such as heartbeats, may come first
						read = read[5+int(read[4]):]
					}
					c.alter(read)
				})
				_ = groups[0].Send(j.ctx, 1, 0, pattern(0, kib)) // it may end before or after the link
				fails(t, recvError(j.ctx, groups[1], 0, 0)).is(muster.ErrLost)
				for _, g := range groups {
					poisoned(t, g).is(muster.ErrLost)
				}
			})
		})
	}
}

func TestRelayThatTerminatesTLSGetsNowhere(t *testing.T) {
	t.Run("between ranks", func(t *testing.T) {
		r := (&relay{}).terminating(t)
		j := r.between(encryptedJob(t, 2))
		for _, call := range j.joinAll(0, 1) {
			g, err := call.result()
			if err == nil {
				_ = g.Send(j.ctx, 1-g.Rank(), 0, []byte(confidential)) // it may only be queued
				err = recvError(j.ctx, g, 1-g.Rank(), 0)
			}
			fails(t, err).is(muster.ErrLost)
		}
		equal(t, "the relay has opened the handshake", r.hasSeen("muster"), true)
		equal(t, "the relay has seen the text", r.hasSeen(confidential), false)
	})
	t.Run("before the root", func(t *testing.T) {
		r := (&relay{}).terminating(t)
		j := r.between(encryptedJob(t, 1))
		r.root = ""
		fails(t, j.join(0).err()).is(muster.ErrRejected).says("a proxy between the two ends TLS")
		fails(t, errorOf(muster.Inspector{ID: j.id, Net: muster.NetSettings{Transport: r}}.Status(j.ctx))).is(muster.ErrRejected)
	})
}

func TestEncryptedAndPlainRefuseEachOther(t *testing.T) {
	says := map[bool]string{true: "this process is encrypted, and the peer is not", false: "the peer is encrypted, and this process is not"}
	for _, rootEncrypts := range []bool{true, false} {
		var log logbook
		j := rootless(t, 2)
		other := j.id
		if !rootEncrypts {
			other = other.WithEncryption()
		}
		j.listen(muster.RootConfig{ID: j.id, Encrypt: rootEncrypts, Logger: zerolog.New(&log)})
		fails(t, j.join(0, func(c *muster.Config) { c.ID = other }).err()).is(muster.ErrRejected).says(says[!rootEncrypts], "MUSTER_ENCRYPT=1")
		fails(t, errorOf(muster.Status(j.ctx, other))).is(muster.ErrRejected).says(says[!rootEncrypts])
		log.await(t, says[rootEncrypts])
		healthy(j.ctx, t, j.form()...)
	}
}

func TestEncryptionNeedsASecret(t *testing.T) {
	const says = "encryption needs a secret"
	open, err := muster.NewID(freeAddr(t), "")
	must(t, err)
	ctx, cfg := bounded(t), muster.Config{ID: open.WithEncryption(), Size: 1}
	fails(t, errorOf(muster.NewRoot(muster.RootConfig{ID: open, Encrypt: true}))).says(says)
	fails(t, errorOf(muster.NewRoot(muster.RootConfig{ID: cfg.ID}))).says(says)
	fails(t, errorOf(muster.Join(ctx, cfg))).says(says)
	fails(t, errorOf(muster.NewEndpoint(cfg))).says(says)
	fails(t, errorOf(muster.Status(ctx, cfg.ID))).says(says)
	cfg.HostRoot = true
	fails(t, errorOf(muster.Join(ctx, cfg))).says(says)
}

func TestEmptyIDWithEncryptionIsStillEmpty(t *testing.T) {
	j := &job{t: t, ctx: bounded(t), id: muster.ID{}.WithEncryption(), size: 1}
	fails(t, j.join(0).err()).says("the ID is empty")
	fails(t, errorOf(muster.Status(j.ctx, j.id))).says("the ID is empty")
	healthy(j.ctx, t, j.join(0, hosted).value())
	j.listen(muster.RootConfig{ID: j.id, Listen: loopback})
	equal(t, "the root's own ID is encrypted", j.id.Encrypted() && j.id.Secret() != "", true)
}

func TestSupervisorGivesEveryStartAnEncryptedID(t *testing.T) {
	cfg := supervisor.Config{Size: 2, Policy: supervisor.RestartFailed, Backoff: time.Millisecond}
	cfg.Root.Encrypt = true
	cfg.Member = supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
		if env := strings.Join(seat.Environ(), " "); !strings.Contains(env, "MUSTER_ID=musters://") {
			t.Errorf("a seat has the ID %v", seat.ID)
		}
		if seat.Rank == 1 && seat.Attempt == 0 {
			return errors.New("once")
		}
		rank := muster.Config{ID: seat.ID, Rank: seat.Rank, Size: seat.Size, Net: muster.NetSettings{TCPOnly: true}}
		return muster.Run(ctx, rank, func(ctx context.Context, g *muster.Group) error { return g.Barrier(ctx) })
	})
	if verdict := supervisor.Run(bounded(t), nil, cfg, nil); verdict.Err != nil || verdict.Restarts != 1 {
		t.Errorf("got %+v", verdict)
	}
}

func TestEncryptedLinksNameAKilledRank(t *testing.T) {
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		j := encryptedJob(t, lossSize, tcpOnly)
		p, world, halves := withVictimProcess(j)
		witnessLoss(j, world, halves, 0, func() { formed(j); p.Kill() })
	})
}

func TestEncryptedLinksNameAFrozenRank(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		const timeout = 3 * brief // it bounds dials too, and one process makes all their handshakes at once
		j := encryptedJob(t, lossSize, tcpOnly, func(c *muster.Config) { c.FailureTimeout = timeout })
		p, world, halves := withVictimProcess(j)
		witnessLoss(j, world, halves, timeout+time.Second, func() { formed(j); p.Pause() })
		p.Continue()
		j.order("barrier", fmt.Sprintf("lost [%d]", victim), p)
	})
}

func TestFrozenPeerHoldsUpNoEncryptedCallOrClose(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	throughRelays(t, func(t *testing.T, r *relay) {
		j := r.between(encryptedJob(t, 2))
		groups := j.form()
		exchange(j, groups, 100)
		const size = 64 * mib // more than the sockets hold
		receiving := do(t, func() error { return errorOf(groups[1].RecvInto(j.ctx, 0, 0, make([]byte, size))) })
		j.awaitState(messages.RankWaiting, 1)
		frozen, thaw := make(chan struct{}), make(chan struct{})
		r.alterNext(func([]byte) { close(frozen); <-thaw })
		ctx, cancel := context.WithCancel(j.ctx)
		sending := do(t, func() error { return groups[0].Send(ctx, 1, 0, make([]byte, size)) })
		func() {
			defer close(thaw)
			receive(t, "the message to begin", frozen)
			began := time.Now()
			cancel()
			fails(t, sending.err()).is(context.Canceled)
			groups[0].Abort(errors.New("enough"))
			_ = do(t, groups[0].Close).err() // the group is poisoned
			noLaterThan(t, began, 2*time.Second)
		}()
		fails(t, receiving.err()).is(muster.ErrAborted)
	})
}
