package mesh

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/netio"
)

// authenticated returns a bare connection that the root has accepted.
func authenticated(t *testing.T, root *station) net.Conn {
	t.Helper()
	e, err := netio.NewEndpoint(netio.Config{ID: root.ID(), FailureTimeout: time.Hour})
	noError(t, err)
	conn, err := e.DialRoot(t.Context())
	noError(t, err)
	t.Cleanup(func() { noError(t, errors.Join(conn.Close(), e.Close())) })
	noError(t, conn.SetDeadline(time.Now().Add(testjob.Patience)))
	return conn
}

func encodedFrame(frame *wire.Frame, payload []byte) []byte {
	return append(appendHeader(nil, frame, len(payload)), payload...)
}

func prefixOf(header, payload uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, header), payload)
}

func firstChunk(length uint64, payload []byte) []byte {
	return encodedFrame(&wire.Frame{To: 1, From: 1, Stream: 1, Length: length}, payload)
}

func laterChunk(payload []byte) []byte { return encodedFrame(&wire.Frame{Stream: 1}, payload) }

var badFrames = map[string][]byte{
	"huge header":     prefixOf(maxHeader+1, 0),
	"huge payload":    prefixOf(0, chunkSize+1),
	"bad protobuf":    append(prefixOf(2, 0), 0xff, 0xff),
	"overlong chunk":  firstChunk(3, noise(4)),
	"unmapped pool":   encodedFrame(&wire.Frame{To: 1, Stream: 1, Length: 1, Body: &wire.Frame_Payload{Payload: &wire.Body{Pool: 1}}}, nil),
	"overlong stream": slices.Concat(firstChunk(5, noise(4)), laterChunk(noise(4))),
}

func TestBadFrameEndsOnlyItsLink(t *testing.T) {
	root := newRootStation(t)
	for name, data := range badFrames {
		conn := authenticated(t, root)
		_, err := conn.Write(data)
		noError(t, err)
		t.Log(name, root.expectDown(Broken).Err)
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatal("the connection was kept")
		}
	}
	root.stillServes()
}

func TestStreamThatClaimsATebibyteIsDiscarded(t *testing.T) {
	root := newRootStation(t)
	conn := authenticated(t, root)
	_, err := conn.Write(slices.Concat(firstChunk(1<<40, noise(100)), laterChunk(noise(100)), encodedFrame(numbered(2), nil)))
	noError(t, err)
	root.expectFrame(2)
}

func TestUnknownSignalIsIgnoredWithItsBody(t *testing.T) {
	root := newRootStation(t)
	data := firstChunk(8, noise(4))
	for _, signal := range []wire.Frame_Signal{-1, 4, 256, 258, 259} {
		data = slices.Concat(data,
			encodedFrame(&wire.Frame{To: 1, From: 1, Stream: 1, Signal: signal}, noise(3)),
			encodedFrame(&wire.Frame{To: 1, From: 1, Signal: signal, Body: &wire.Frame_Payload{Payload: &wire.Body{Pool: 1}}}, nil))
	}
	_, err := authenticated(t, root).Write(append(data, laterChunk(noise(4))...))
	noError(t, err)
	if got := root.expectFrame(0).Payload; !bytes.Equal(got, slices.Concat(noise(4), noise(4))) {
		t.Errorf("the stream around the signals arrived as %x", got)
	}
}

// recording is a connection that can only be read.
type recording struct {
	net.Conn
	data *bytes.Reader
}

func (r recording) Read(p []byte) (int, error) { return r.data.Read(p) }

func FuzzFrames(f *testing.F) {
	for _, data := range badFrames {
		f.Add(data)
	}
	f.Add(slices.Concat(firstChunk(8, noise(4)), encodedFrame(numbered(1), noise(3)), laterChunk(noise(4))))
	f.Add(slices.Concat(firstChunk(8, noise(4)), encodedFrame(&wire.Frame{Stream: 1, Signal: wire.Frame_WITHDRAWN}, nil), laterChunk(noise(4))))
	f.Add(slices.Concat(firstChunk(0, nil), firstChunk(1<<40, nil), encodedFrame(&wire.Frame{To: 9, From: 1}, nil)))
	f.Fuzz(func(t *testing.T, data []byte) {
		e := idleEndpoint(t)
		var delivered int
		e.Attach(func(event Event) {
			if frame, ok := event.(*Frame); ok {
				delivered += len(frame.Payload)
			}
		})
		l := &Link{endpoint: e}
		if l.read(recording{data: bytes.NewReader(data)}) == nil {
			t.Fatal("the end of the connection went unreported")
		}
		if delivered > len(data) || l.in.unexpected < 0 || l.in.unexpected > maxUnexpected {
			t.Fatalf("%d bytes delivered %d and left %d reserved", len(data), delivered, l.in.unexpected)
		}
	})
}
