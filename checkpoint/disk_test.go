package checkpoint_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/checkpoint"
)

func onDisk(t *testing.T, test func(*cluster)) {
	t.Helper()
	bubble(t, checkpoint.Config{Dir: filepath.Join(t.TempDir(), "not yet", "made")}, test)
}

// glob returns paths in Dir, oldest checkpoint first.
func (c *cluster) glob(pattern string) []string {
	c.t.Helper()
	paths, err := filepath.Glob(filepath.Join(c.cfg.Dir, pattern))
	must(c.t, err)
	return paths
}

// job is one whose every process is new, saves these steps and closes. It returns the states.
func (c *cluster) job(hosts string, steps ...uint64) (states []*state) {
	c.t.Helper()
	nodes := c.nodes(hosts)
	for _, step := range steps {
		states = append(states, c.save(nodes, step))
	}
	c.close(nodes)
	return states
}

func TestNewJobResumesFromTheNewestOnDisk(t *testing.T) {
	onDisk(t, func(c *cluster) {
		c.restore(c.nodes("ab"), nil)
		c.job("abcd", 1, 2, 3, 4, 5, 6)
		if kept := c.glob("*"); len(kept) < 2 || len(kept) > 3 {
			c.t.Errorf("Dir has %q; want two or three checkpoints", kept)
		}
		s := c.job("abc", 2)[0] // with no Restore before it, and a lower step
		for _, hosts := range []string{"abc", "a", "aabbccd"} {
			nodes := c.nodes(hosts)
			c.restore(nodes, s)
			c.close(nodes)
		}
	})
}

func TestDiskMakesUpForMoreLossesThanCopies(t *testing.T) {
	onDisk(t, func(c *cluster) {
		nodes := c.nodes("abcd")
		c.save(nodes, 1)
		s := c.save(nodes, 2)
		c.close(nodes[:3])
		must(c.t, os.Remove(c.glob("*/part-000002-*")[1])) // rank 3 has a copy of this one
		nodes = c.replace(nodes, 0, 1, 2)
		c.restore(nodes, s)
		c.close(nodes)
		c.restore(c.nodes("a"), s) // the missing file was written again
	})
}

func rewrite(path string, change func([]byte) []byte) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, change(data), 0o600)
}

func flip(at int) func(string) error {
	return func(path string) error { return rewrite(path, func(b []byte) []byte { b[at] ^= 1; return b }) }
}

var harms = []struct {
	words string
	do    func(path string) error
}{
	{"is missing", os.Remove},
	{"is truncated", func(path string) error { return os.Truncate(path, 0) }},
	{"is truncated", func(path string) error { return os.Truncate(path, 30) }},
	{"is truncated", func(path string) error { return os.Truncate(path, 100) }},
	{"is altered", func(path string) error { return os.Truncate(path, 1000) }},
	{"is altered", flip(0)},
	{"is altered", flip(41)},
	{"is altered", flip(100)},
	{"is misplaced", func(path string) error {
		other, err := os.ReadFile(strings.Replace(path, "part-000001", "part-000000", 1))
		return errors.Join(err, os.WriteFile(path, other, 0o600))
	}},
	// What a kill leaves between the sync and the rename.
	{"is missing", func(path string) error { return os.Rename(path, path+".0123456789abcdef.tmp") }},
}

func TestDamagedFileIsNamedAndAnOlderCheckpointUsed(t *testing.T) {
	for _, harm := range harms {
		onDisk(t, func(c *cluster) {
			older := c.job("abc", 1, 2)[0]
			file := c.glob("*/part-000001-*")[1]
			sound, err := os.ReadFile(file)
			must(c.t, err, harm.do(file))

			var log bytes.Buffer
			c.cfg.Logger = zerolog.New(&log)
			c.restore(c.nodes("ab"), older)
			note, err := os.ReadFile(c.glob("*.passed")[0])
			must(c.t, err)
			for _, text := range []string{strings.ReplaceAll(log.String(), `\"`, `"`), string(note)} {
				if want := fmt.Sprintf("%q %s", file, harm.words); !strings.Contains(text, want) {
					c.t.Errorf("%q lacks %q", text, want)
				}
			}

			must(c.t, os.WriteFile(file, sound, 0o600)) // too late: a job has gone on without it
			c.restore(c.nodes("abc"), older)
			c.job("ab", 3, 4, 5)
			c.job("a", 6)
			if left := c.glob("*"); len(left) != 2 {
				c.t.Errorf("Dir has %q; want two checkpoints", left)
			}
		})
	}
}

func TestDamageToTheOnlyCheckpointIsGoneUntilMended(t *testing.T) {
	for _, harm := range harms {
		onDisk(t, func(c *cluster) {
			s := c.job("abc", 8)[0]
			file := c.glob("*/part-000001-*")[0]
			sound, err := os.ReadFile(file)
			must(c.t, err, harm.do(file))
			c.wantGone(c.nodes("ab"), "step 8 lacks part 1 of 3", fmt.Sprintf("%q %s", file, harm.words))
			must(c.t, os.WriteFile(file, sound, 0o600))
			c.restore(c.nodes("ab"), s)
		})
	}
}

func TestStartingOverAfterErrGoneIsForGood(t *testing.T) {
	onDisk(t, func(c *cluster) {
		c.job("ab", 8)
		old := c.glob("*/part-000001-*")[0]
		must(c.t, flip(100)(old))
		nodes := c.nodes("ab")
		c.wantGone(nodes)
		c.save(nodes, 1)
		c.close(nodes)
		must(c.t, flip(100)(old))
		for _, file := range c.glob("*/part-*")[2:] {
			must(c.t, os.Remove(file))
		}
		c.wantGone(c.nodes("ab"), "has no parts")
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	restore := func(r rank) error { _, err := r.restore(); return err }
	onDisk(t, func(c *cluster) {
		c.job("ab", 1, 2)
		file := c.glob("*/part-000001-*")[1]
		must(c.t, rewrite(file, func(b []byte) []byte { b[8] = 2; return b[:12] }))
		wantAll(c.t, c.run(c.nodes("ab"), restore), nil, file, "format 2", "newer release")
	})
	onDisk(t, func(c *cluster) {
		c.job("ab", 1)
		newer := filepath.Join(c.cfg.Dir, "muster-v2-000000000009-anything")
		must(c.t, os.Mkdir(newer, 0o700))
		before := c.glob("*")
		nodes := c.nodes("ab")
		wantAll(c.t, c.run(nodes, restore), nil, newer, "format 2")
		wantAll(c.t, c.run(nodes, func(r rank) error { return r.Save(r.ctx, r.g, 2, nil) }), nil, newer, "format 2")
		if c.close(nodes); !slices.Equal(c.glob("*"), before) {
			c.t.Errorf("Dir now has %q", c.glob("*"))
		}
	})
}

func TestOtherFilesAreNeverTouched(t *testing.T) {
	onDisk(t, func(c *cluster) {
		c.job("ab", 1)
		first := filepath.Base(c.glob("*")[0])
		theirs := []string{
			"notes.txt", ".DS_Store", "lost+found/x", "x.tmp", "muster-v1-notes", "muster-v2-plan.txt", "part-000000-of-000001",
			"muster-v1-000000000001-00000000000000aa", "muster-v1-1-2.passed",
			first + " copy/part-000000-of-000002", first + ".bak/part-000000-of-000002",
			first + "/README", first + "/part-000000-of-000002.bak", first + "/._part-000000-of-000002", first + "/part-0-of-2",
		}
		for _, name := range theirs {
			path := filepath.Join(c.cfg.Dir, name)
			must(c.t, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(name), 0o600))
		}
		c.restore(c.nodes("a"), c.job("ab", 2, 3, 4, 5)[3])
		for _, name := range theirs {
			if text, err := os.ReadFile(filepath.Join(c.cfg.Dir, name)); string(text) != name {
				c.t.Errorf("%s now has %q: %v", name, text, err)
			}
		}
		if ours := c.glob(first + "/part-00000?-of-000002"); len(ours) > 0 {
			c.t.Errorf("%q should have been removed", ours)
		}
	})
}

func TestFailedWriteFailsTheNextSaveOrClose(t *testing.T) {
	onDisk(t, func(c *cluster) {
		nodes := c.nodes("ab")
		s, blocked := c.newState(1, 2, 100), filepath.Dir(c.cfg.Dir)
		errs := c.run(nodes, func(r rank) error {
			if _, err := r.restore(); !errors.Is(err, checkpoint.ErrNone) {
				return err
			}
			if r.g.Rank() == 0 { // unlike a file's mode, this also stops the superuser
				must(c.t, os.WriteFile(blocked, nil, 0o600))
			}
			must(c.t, r.save(s), r.g.Barrier(r.ctx))
			time.Sleep(time.Second)
			return r.Save(r.ctx, r.g, 2, nil)
		})
		wantAll(c.t, errs, nil, "writing step 1", blocked)
		err := nodes[1].Close()
		if _, ok := errors.AsType[*fs.PathError](err); !ok {
			c.t.Errorf("Close returned %v", err)
		}
		wantAll(c.t, c.run(c.nodes("ab"), func(r rank) error { return r.save(s) }), nil, blocked)

		must(c.t, os.Remove(blocked))
		c.restore(nodes[:1], s)
		c.close(nodes[:1])
		c.restore(c.nodes("a"), s)
	})
}

func TestSlowDiskSkipsSomeAndCloseWritesTheLast(t *testing.T) {
	onDisk(t, func(c *cluster) {
		nodes := c.nodes("ab")
		first := c.save(nodes, 1)
		resume := nodes[1].StallDisk()
		must(c.t, os.Remove(c.glob("*/part-000001-*")[0]))
		var last *state
		for step := range uint64(4) {
			last = c.save(nodes, 2+step)
		}
		if written := c.glob("*"); len(written) != 1 {
			c.t.Errorf("Dir has %q, although a rank is still writing the first", written)
		}
		resume()
		c.close(nodes)
		c.restore(c.nodes("ab"), last)
		must(c.t, os.RemoveAll(c.glob("*")[1]))
		c.restore(c.nodes("ab"), first) // the later ones did not reuse its memory
	})
}

// Every release must read this sample, so never change it. Its newest checkpoint was passed over.
func TestSampleOfFormat1(t *testing.T) {
	onDisk(t, func(c *cluster) {
		must(c.t, os.CopyFS(c.cfg.Dir, os.DirFS("testdata/format1")))
		c.restore(c.nodes("ab"), &state{40, [][]byte{[]byte("the first part, "), nil, []byte("and the third\x00\xff\r\n")}})
	})
}
