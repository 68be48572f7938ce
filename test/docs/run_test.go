//go:build unix

package docs_test

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	module = "github.com/muster/muster"
	here   = "test/docs"
	// rootAddr is where the guide starts a root. A real job may have that port.
	rootAddr = "127.0.0.1:29400"
)

// testedIn names the package whose tests run a page's commands. Most need
// launchers or hosts of their own.
var testedIn = map[string]string{
	"README.md":          here,
	"docs/guide.md":      here,
	"docs/actors.md":     here,
	"docs/command.md":    "cmd/muster",
	"docs/run.md":        "cmd/muster",
	"docs/monitoring.md": "cmd/muster",
	"docs/launchers.md":  "test/cluster",
	"docs/networking.md": "test/cluster",
}

// standIns replace the commands that a test cannot run as they are.
var standIns = []struct{ pattern, with string }{
	// These would fetch the published module. Here it is the checkout.
	{`go (?:install|get) (` + module + `[\w/]*)(?:@\S+)?`, "go list $1"},
	{`git clone \S+(?: && cd muster|\ncd muster)?`, "true"},
	// CI runs these targets, and some of them run this test.
	{`make ((?:test|bench|soak|fuzz|lint|dist)\S*)`, "make -n $1"},
	// Its own tests run these, which keeps gRPC out of this module's.
	{`go -C examples/scheduler run .*`, "true"},
}

// settings are the variables that would join a program to someone else's job, or
// move it off loopback.
var settings = regexp.MustCompile(`^(MUSTER_|NCCL_|OMPI_|PMI_|SLURM_|MASTER_|RANK=|WORLD_SIZE=|JOB_COMPLETION_INDEX=)`)

func TestProgramsAndCommandsRun(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	sources(t)
	bin := t.TempDir()
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	shell(t, top, "go build -o '"+bin+"' ./cmd/muster")

	eachPage(t, func(t *testing.T, page string) {
		blocks := blocksOf(t, page)
		take := func(language string) (text string, found bool) {
			if found = len(blocks) > 0 && blocks[0].language == language; found {
				text, blocks = blocks[0].text, blocks[1:]
			}
			return text, found
		}
		for len(blocks) > 0 {
			b := blocks[0]
			blocks = blocks[1:]
			dir, script := top, b.text
			switch {
			case b.isProgram():
				dir = newModule(t, b.text)
				shell(t, dir, "go vet . && gofmt -d . && test -z \"$(gofmt -l .)\"")
				var shown bool
				if script, shown = take("sh"); !shown {
					script = "go run . && go build -o program . && muster run -n 3 -- ./program"
				}
			case b.language == "sh" && testedIn[page] == "":
				t.Fatal("the page shows commands, but is missing from testedIn")
			case b.language != "sh" || testedIn[page] != here:
				continue
			}
			for _, s := range standIns {
				script = regexp.MustCompile(s.pattern).ReplaceAllString(script, s.with)
			}
			script = strings.ReplaceAll(script, rootAddr, unusedAddr(t))
			want, _ := take("text")
			wantLines(t, shell(t, dir, script), want)
		}
	})
}

func unusedAddr(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	must(t, listener.Close())
	return listener.Addr().String()
}

// newModule puts a program outside this module, where internal packages are out
// of its reach, as they are of a reader's.
func newModule(t *testing.T, program string) string {
	checkout, err := filepath.Abs(top)
	must(t, err)
	dir := t.TempDir()
	for name, text := range map[string]string{"main.go": program, "go.mod": read(t, "go.mod"), "go.sum": read(t, "go.sum")} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	edit := exec.Command("go", "mod", "edit", "-module=example", "-require="+module+"@v0.0.0", "-replace="+module+"="+checkout)
	edit.Dir, edit.Stderr = dir, t.Output()
	must(t, edit.Run())
	return dir
}

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", script)
	cmd.Dir = dir
	cmd.Env = slices.DeleteFunc(cmd.Environ(), settings.MatchString)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return string(out)
}

func wantLines(t *testing.T, out, want string) {
	t.Helper()
	for line := range strings.Lines(want) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSuffix(line, "\n")), "…", ".*")
		if !regexp.MustCompile("(?m)^" + pattern + "$").MatchString(out) {
			t.Errorf("no line %q in:\n%s", line, out)
		}
	}
}
