//go:build cluster

package cluster

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const checkout = "../.."

// binDir holds muster, the probe and the soaker, and comes first in every host's PATH.
var binDir string

func TestMain(m *testing.M) {
	code, err := buildAndRun(m)
	if err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}

func buildAndRun(m *testing.M) (code int, err error) {
	if uid := os.Geteuid(); uid != 0 {
		return 0, fmt.Errorf("making namespaces needs root, not user %d", uid)
	}
	if binDir, err = os.MkdirTemp("", "muster-cluster"); err != nil {
		return 0, err
	}
	defer func() { _ = os.RemoveAll(binDir) }()
	if out, err := exec.Command("go", "build", "-o", binDir, "./probe", "./soaker", checkout+"/cmd/muster").CombinedOutput(); err != nil {
		return 0, fmt.Errorf("go build: %w\n%s", err, out)
	}
	// Debian lets either MPI own these names. MPICH looks for its proxy beside itself.
	for name, program := range map[string]string{"mpirun": "mpirun.openmpi", "mpiexec": "mpiexec.mpich", "hydra_pmi_proxy": "hydra_pmi_proxy"} {
		if err := os.Symlink("/usr/bin/"+program, filepath.Join(binDir, name)); err != nil {
			return 0, err
		}
	}
	return m.Run(), nil
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var codeBlock = regexp.MustCompile("(?s)```(?:sh|nft)\n(.*?)```")

// documented returns the code blocks under a heading of a page in docs, so that
// tests run the very commands that readers see.
func documented(t *testing.T, page, heading string) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(checkout, "docs", page))
	check(t, err)
	_, section, _ := strings.Cut(string(text), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	var blocks []string
	for _, match := range codeBlock.FindAllStringSubmatch(section, -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("docs/%s shows no command under %q", page, heading)
	}
	return blocks
}
