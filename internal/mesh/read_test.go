package mesh

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"testing"

	"github.com/muster/muster/internal/wire"
)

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
	"unmapped shelf":  encodedFrame(&wire.Frame{To: 1, Stream: 1, Length: 1, Body: &wire.Frame_Payload{Payload: &wire.Body{Pool: 1}}}, nil),
	"overlong stream": slices.Concat(firstChunk(5, noise(4)), laterChunk(noise(4))),
}

func TestBadFrameEndsOnlyItsLink(t *testing.T) {
	root := newRootStation(t)
	for name, data := range badFrames {
		conn, _ := authenticated(t, root)
		_, err := conn.Write(data)
		noError(t, err)
		t.Log(name, root.expectDown(Broken).Err)
		expectHangUp(t, conn)
	}
	root.stillServes()
}

func TestStreamThatClaimsATebibyteIsDiscarded(t *testing.T) {
	root := newRootStation(t)
	conn, _ := authenticated(t, root)
	_, err := conn.Write(slices.Concat(firstChunk(1<<40, noise(100)), laterChunk(noise(100)), encodedFrame(numbered(2), nil)))
	noError(t, err)
	root.expectFrame(2)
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
		e, err := newEndpoint(Config{})
		noError(t, err)
		defer e.cancel()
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
