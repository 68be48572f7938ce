package checkpoint

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func samples(tb testing.TB) (files [][]byte) {
	paths, err := filepath.Glob("testdata/format1/*/part-*")
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no samples: %v", err)
	}
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

func decode(file []byte) (label, int, []byte, error) {
	return decodePart(bytes.NewReader(file), int64(len(file)))
}

func TestEveryFlippedBitAndEveryTruncationIsFound(t *testing.T) {
	for _, file := range samples(t) {
		for bit := range 8 * len(file) {
			altered := bytes.Clone(file)
			altered[bit/8] ^= 1 << (bit % 8)
			want := errDamaged
			if bit > 8*8 && bit < 8*12 { // the version has risen
				want = errNewer
			}
			if _, _, _, err := decode(altered); !errors.Is(err, want) {
				t.Fatalf("with bit %d flipped: got %v, want %v", bit, err, want)
			}
		}
		for length := range file {
			if _, _, _, err := decode(file[:length]); !errors.Is(err, errDamaged) {
				t.Fatalf("with %d bytes: got %v", length, err)
			}
		}
	}
}

// FuzzDecodePart also checks, by its seeds, that this release writes the samples' very bytes.
func FuzzDecodePart(f *testing.F) {
	for _, file := range samples(f) {
		f.Add(file, false)
	}
	f.Fuzz(func(t *testing.T, file []byte, mendSums bool) {
		if mendSums && len(file) >= headerSize { // or no change would get past the checksums
			file = bytes.Clone(file)
			binary.LittleEndian.PutUint32(file[20:], crc32.Checksum(file[headerSize:], castagnoli))
			binary.LittleEndian.PutUint32(file[headerSize-4:], crc32.Checksum(file[:headerSize-4], castagnoli))
		}
		l, part, data, err := decode(file)
		if errors.Is(err, errDamaged) || errors.Is(err, errNewer) {
			return
		}
		var again bytes.Buffer
		if err = errors.Join(err, encodePart(&again, l, part, data)); err != nil || !bytes.Equal(again.Bytes(), file) {
			t.Errorf("error %v; written again, it is %q", err, again.Bytes())
		}
	})
}

func FuzzParseName(f *testing.F) {
	f.Add(uint64(1), uint64(0), "muster-v1-000000000001-+000000000000000")
	f.Add(uint64(1)<<62, ^uint64(0), "part-000001-of-000002 ")
	f.Fuzz(func(t *testing.T, a, b uint64, text string) {
		n := name{a, b}
		if seq, id, ok := parseName(directoryName, n.directory()); !ok || seq != a || id != b {
			t.Errorf("%s reads as %d and %d", n.directory(), seq, id)
		}
		if first, last, ok := parseName(gapName, text); ok && (gap{first, last}).file() != text {
			t.Errorf("%q is taken for a gap", text)
		}
	})
}

// FuzzInventories takes what two ranks tell each other in a Restore.
func FuzzInventories(f *testing.F) {
	const share = `{"Shares":[{"Label":{"Name":{"Seq":2,"ID":7},"Step":4,"Parts":%d},"Lengths":{"%d":%d}}]}`
	sound := fmt.Sprintf(share, 2, 0, 5)
	for _, other := range []string{
		fmt.Sprintf(share, 2, 1, 5), fmt.Sprintf(share, 2, 2, 5), fmt.Sprintf(share, 3, 2, 5), fmt.Sprintf(share, -1, 0, 5), fmt.Sprintf(share, 2, 1, -5),
		`{"Gaps":[{"First":1,"Last":2}],"Stored":[{"Name":{"Seq":3,"ID":1},"Parts":-2,"Present":1}],"Loss":"all"}`,
	} {
		f.Add(sound, other)
		f.Add(other, sound)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		all := make([]inventory, 2)
		if json.Unmarshal([]byte(first), &all[0]) != nil || json.Unmarshal([]byte(second), &all[1]) != nil {
			return
		}
		found := newSurvey(all)
		for _, c := range found.candidates {
			if found.gaps.has(c.Name.Seq) || c.Parts < 0 || len(c.missing()) > c.Parts || slices.ContainsFunc(c.lengths, func(n int) bool { return n < 0 }) {
				t.Errorf("%+v is a candidate, with the gaps %v", c, found.gaps)
			}
		}
	})
}
