package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
)

// The file of a part is a header and then the data. docs/checkpoints.md has the layout,
// and testdata a sample that every later release must read.
const (
	formatVersion = 1
	magic         = "MUSTERCK"
	headerSize    = 64
	// maxParts is the most ranks that a job can have.
	maxParts = 1 << 20
)

// header is stored as it stands, in little-endian order. Every version begins with the
// first two fields.
type header struct {
	Magic       [8]byte
	Version     uint32
	Part, Parts uint32
	DataSum     uint32
	Seq, ID     uint64
	Step        uint64
	Length      uint64
	Zero        uint32
	HeaderSum   uint32 // of all that precedes it
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	// errDamaged matches a file that is missing, truncated or altered. Restore passes
	// over its checkpoint. Any other error in reading fails Restore.
	errDamaged = errors.New("damaged")
	errNewer   = errors.New("a newer release of muster wrote it")
)

// damage says what is wrong with a file, after its name.
type damage string

func (d damage) Error() string { return string(d) }
func (damage) Unwrap() error   { return errDamaged }

func newerFormat(version uint64) error {
	return fmt.Errorf("has format %d, and this release reads only %d: %w", version, formatVersion, errNewer)
}

func encodePart(w io.Writer, l label, part int, data []byte) error {
	encoded, err := binary.Append(nil, binary.LittleEndian, header{
		Magic: [8]byte([]byte(magic)), Version: formatVersion, Part: uint32(part), Parts: uint32(l.Parts),
		DataSum: crc32.Checksum(data, castagnoli), Seq: l.Name.Seq, ID: l.Name.ID, Step: l.Step, Length: uint64(len(data)),
	})
	if err != nil {
		return err
	}
	binary.LittleEndian.PutUint32(encoded[headerSize-4:], crc32.Checksum(encoded[:headerSize-4], castagnoli))
	if _, err = w.Write(encoded); err == nil {
		_, err = w.Write(data)
	}
	return err
}

// decodePart reads a file of that size, and allocates no more than that.
func decodePart(r io.Reader, size int64) (l label, part int, data []byte, err error) {
	h, err := decodeHeader(r, size)
	if err != nil {
		return label{}, 0, nil, err
	}
	data = make([]byte, h.Length)
	if _, err := io.ReadFull(r, data); err != nil {
		return label{}, 0, nil, fmt.Errorf("cannot be read: %w", err)
	}
	if crc32.Checksum(data, castagnoli) != h.DataSum {
		return label{}, 0, nil, damage("is altered: its data does not match its checksum")
	}
	return label{name{h.Seq, h.ID}, h.Step, int(h.Parts)}, int(h.Part), data, nil
}

func decodeHeader(r io.Reader, size int64) (h header, err error) {
	encoded := make([]byte, headerSize)
	if _, err := io.ReadFull(r, encoded[:min(size, headerSize)]); err != nil {
		return h, fmt.Errorf("cannot be read: %w", err)
	}
	if _, err := binary.Decode(encoded, binary.LittleEndian, &h); err != nil {
		return h, err
	}
	ours := string(h.Magic[:]) == magic
	switch length := uint64(size - headerSize); {
	case ours && h.Version > formatVersion:
		return h, newerFormat(uint64(h.Version))
	case size < headerSize:
		return h, damage(fmt.Sprintf("is truncated: it has %d bytes, and a header has %d", size, headerSize))
	case !ours || h.Version != formatVersion || h.Zero != 0 || h.Part >= h.Parts || h.Parts > maxParts ||
		h.HeaderSum != crc32.Checksum(encoded[:headerSize-4], castagnoli):
		return h, damage("is altered: its header is not valid")
	case length < h.Length:
		return h, damage(fmt.Sprintf("is truncated: it has %d of its %d bytes of data", length, h.Length))
	case length > h.Length:
		return h, damage(fmt.Sprintf("is altered: it has %d bytes of data, not %d", length, h.Length))
	case length > math.MaxInt:
		return h, fmt.Errorf("has %d bytes of data, which this machine cannot address", length)
	}
	return h, nil
}
