//go:build darwin || linux

package mesh

import (
	"bytes"
	"runtime"
	"testing"
	"time"

	"github.com/muster/muster/internal/limits"
)

func TestPollerLeavesNothingStrandedInTLS(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so the poller empties the socket before Go looks at it
	root, tcp := newEncryptedRootStation(t), Config{Settings: Settings{TCPOnly: true}}
	a, b := root.peer(tcp), root.peer(tcp)
	out := a.Link(b.at)
	out.SendNow(High, numbered(0), nil)
	r := b.expectFrame(0).Link.pollable.Load()
	for size := 100; size < 3*readBuffer; size += 1500 {
		for !r.takeOver() {
			runtime.Gosched()
		}
		began, payload := time.Now(), noise(size)
		out.SendNow(High, numbered(size), payload)
		r.poll()
		r.handBack()
		if !bytes.Equal(b.expectFrame(size).Payload, payload) {
			t.Fatalf("%d bytes came out differently", size)
		}
		if time.Since(began) > limits.HeartbeatInterval(time.Hour)/2 {
			t.Fatalf("%d bytes waited for a heartbeat", size)
		}
	}
}
