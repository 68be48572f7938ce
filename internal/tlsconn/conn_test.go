package tlsconn

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair returns both ends of a session over a pipe, which buffers nothing: to a
// writer, an end that does not read is a frozen peer with a full socket.
func pair(t testing.TB) (client, server *Conn) {
	near, far := net.Pipe()
	t.Cleanup(func() { noError(t, errors.Join(near.Close(), far.Close())) })
	served := make(chan error)
	go func() {
		var err error
		server, err = Server(far, nil)
		served <- err
	}()
	client, err := Client(near)
	noError(t, errors.Join(err, <-served))
	return client, server
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}

// sealed returns the writes that c makes of data.
func sealed(t testing.TB, c *Conn, data []byte) (writes [][]byte) {
	n, err := c.TryWrite(nil, data, func(p []byte) (int, error) {
		writes = append(writes, bytes.Clone(p))
		return len(p), nil
	})
	if err != nil || n != len(data) {
		t.Fatalf("wrote %d of %d bytes: %v", n, len(data), err)
	}
	return writes
}

func TestOnlyTheEndsOfASessionShareItsBinding(t *testing.T) {
	binding := func(c *Conn) string {
		b, err := c.Binding()
		noError(t, err)
		return string(b)
	}
	client, server := pair(t)
	other, _ := pair(t)
	if b := binding(client); len(b) != bindingSize || b != binding(server) || b == binding(other) {
		t.Errorf("the ends have %x and %x, and another session %x", b, binding(server), binding(other))
	}
	if state := other.tls.ConnectionState(); state.Version != tls.VersionTLS13 || state.DidResume {
		t.Errorf("the version is %x; resumed: %v", state.Version, state.DidResume)
	}
}

func TestOlderTLSIsRefused(t *testing.T) {
	old, err := serverConfig()
	noError(t, err)
	old = old.Clone()
	old.MinVersion, old.MaxVersion = tls.VersionTLS12, tls.VersionTLS12
	for _, c := range []struct {
		ours   func(net.Conn) (*Conn, error)
		theirs func(net.Conn, *tls.Config) *tls.Conn
	}{{Client, tls.Server}, {func(c net.Conn) (*Conn, error) { return Server(c, nil) }, tls.Client}} {
		near, far := net.Pipe()
		theirs := make(chan error)
		go func() { theirs <- c.theirs(far, old).Handshake() }()
		if _, err := c.ours(near); <-theirs == nil || err == nil || !strings.Contains(err.Error(), "version") {
			t.Errorf("got %v", err)
		}
	}
}

func TestRecordsAreFullAndLeaveInBatches(t *testing.T) {
	client, _ := pair(t)
	writes := sealed(t, client, noise(1<<20))
	if got, want := len(slices.Concat(writes...)), 1<<20+64*recordOverhead; got != want || len(writes) != 8 {
		t.Errorf("1 MiB took %d writes of %d bytes in all, want 8 of %d", len(writes), got, want)
	}
}

func TestBytesSurviveASocketThatStallsAnywhere(t *testing.T) {
	errStall := errors.New("not now")
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		size := func() int { return 1 + rng.IntN(1<<rng.IntN(19)) }
		var socket bytes.Buffer
		write := func(p []byte) (int, error) {
			if rng.IntN(3) == 0 {
				return 0, errStall
			}
			return socket.Write(p[:min(len(p), size())])
		}
		read := func(p []byte) (int, error) {
			if socket.Len() == 0 || rng.IntN(8) == 0 {
				return 0, errStall
			}
			return socket.Read(p[:min(len(p), size())])
		}
		client, server := pair(t)
		want := noise(600_000)
		got, sent, offered, received := make([]byte, len(want)), 0, 0, 0
		for steps := 0; received < len(want); steps++ {
			if sent == offered {
				offered = min(len(want), sent+size())
			}
			cut := sent + rng.IntN(offered-sent+1) // head and chunk may divide anew at each call
			n, writeErr := client.TryWrite(want[sent:cut], want[cut:offered], write)
			m, readErr := server.TryRead(got[received:min(len(got), received+size())], read)
			sent, received = sent+n, received+m
			for _, err := range []error{writeErr, readErr} {
				if err != nil && !errors.Is(err, errStall) || steps > 100_000 {
					t.Fatalf("seed %d, step %d, after %d bytes: %v", seed, steps, received, err)
				}
			}
		}
		if !bytes.Equal(got, want) || sent != len(want) {
			t.Fatalf("seed %d: the bytes differ", seed)
		}
	}
}

func TestFrozenPeerHoldsUpNeitherCloseNorAFailedRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		idle, _ := pair(t)
		noError(t, idle.Close())

		client, server := pair(t)
		written := make(chan error)
		go func() { _, err := client.Write(noise(1 << 20)); written <- err }()
		synctest.Wait()
		record := sealed(t, server, []byte("hello"))[0]
		record[len(record)-1]++
		go func() { _, _ = server.Conn.Write(record) }() // the read shows that it came
		if _, err := client.Read(make([]byte, 5)); err == nil || !strings.Contains(err.Error(), "altered") {
			t.Errorf("the read gave %v", err)
		}
		noError(t, client.Close())
		if err := <-written; err == nil || time.Since(began) != 0 {
			t.Errorf("the write gave %v after %v", err, time.Since(began))
		}
	})
}

func TestReadOutlastsATimeoutButWriteDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := pair(t)
		noError(t, client.SetDeadline(time.Now().Add(time.Second)))
		_, readErr := client.Read(make([]byte, 1))
		_, writeErr := client.Write([]byte("lost"))
		noError(t, client.SetDeadline(time.Time{}))
		_, laterErr := client.Write([]byte("after a gap"))
		for _, err := range []error{readErr, writeErr, laterErr} {
			if !errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("got %v, want a timeout", err)
			}
		}
		go func() { _, _ = server.Write([]byte("late")); _ = server.Close() }() // the read shows that it came
		if got, err := io.ReadAll(client); string(got) != "late" || err != nil {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

func TestOnlyATrustedPeerMaySendMuch(t *testing.T) {
	for _, trusted := range []bool{false, true} {
		client, server := pair(t)
		want := errUnproved
		if trusted {
			server.Trust()
			want = nil
		}
		go func() { _, _ = client.Write(noise(2 * MaxUnproved)) }() // it ends with the pipe
		if _, err := io.ReadFull(server, make([]byte, 2*MaxUnproved)); !errors.Is(err, want) {
			t.Errorf("trusted: %v; got %v", trusted, err)
		}
	}
}

// Whatever is done to the records, the reader gets a prefix of what was written.
func FuzzAlteredRecords(f *testing.F) {
	for _, at := range []uint16{0, 1, 3, 4, 5, 9000, recordSize + recordOverhead + 3} {
		f.Add(at, []byte{0x40})
	}
	want := noise(2*recordSize + 100)
	f.Fuzz(func(t *testing.T, at uint16, mask []byte) {
		client, server := pair(t)
		records, altered := slices.Concat(sealed(t, client, want)...), false
		for i, b := range mask[:min(len(mask), len(records))] {
			records[(int(at)+i)%len(records)] ^= b
			altered = altered || b != 0
		}
		socket, got, n := bytes.NewReader(records), make([]byte, len(want)+1), 0
		for err := error(nil); err == nil; {
			var m int
			m, err = server.TryRead(got[n:], socket.Read)
			n += m
		}
		if !bytes.HasPrefix(want, got[:n]) || altered == (n == len(want)) {
			t.Fatalf("read %d of %d bytes; altered: %v", n, len(want), altered)
		}
	})
}
