//go:build cluster

package cluster

import (
	"debug/elf"
	"debug/macho"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/muster/muster"

// tool runs a build tool on the machine itself, and returns its output.
func tool(t *testing.T, dir string, env []string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

// wantWorkingCommands runs the commands in a directory, far from the checkout.
func wantWorkingCommands(t *testing.T, dir string) {
	t.Helper()
	h := newHost(t, "laptop")
	h.run(dir + "/demo")
	job{h.start(dir + "/muster run -n 3 -- ./app")}.completes(3, 1)
}

// published serves the last commit as the module's repository. It returns the
// variables for a go command that has yet to download anything.
func published(t *testing.T) (env []string) {
	t.Helper()
	repo := t.TempDir()
	tool(t, repo, nil, "git", "init", "--quiet", "--bare", "--initial-branch", "main")
	tool(t, checkout, nil, "git", "push", "--quiet", repo, "HEAD:refs/heads/main")
	downloads := "file://" + filepath.Join(tool(t, checkout, nil, "go", "env", "GOMODCACHE"), "cache", "download")
	return []string{
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=" + downloads + "," + tool(t, checkout, nil, "go", "env", "GOPROXY"),
		"GONOPROXY=" + module, "GOSUMDB=off", "GOWORK=off",
		"CGO_ENABLED=0", "GOFLAGS=-modcacherw -trimpath", // shares compiled packages with the archives
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repo + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}
}

func TestInstallFromGit(t *testing.T) {
	env := published(t)
	t.Run("the commands", func(t *testing.T) {
		bin := t.TempDir()
		tool(t, bin, append(env, "GOBIN="+bin), "go", "install", module+"/cmd/...@main")
		wantWorkingCommands(t, bin)
	})
	t.Run("the library", func(t *testing.T) {
		h := newHost(t, "laptop")
		source, err := os.ReadFile("testdata/outside.go")
		check(t, err)
		h.write("main.go", string(source))
		tool(t, h.dir, env, "go", "mod", "init", "example.com/outside")
		tool(t, h.dir, env, "go", "get", module+"@main")
		tool(t, h.dir, env, "go", "build")
		h.start("muster run -n 3 -- ./outside").says("rank 2 of 3: the sum is 6")
	})
}

func TestArchives(t *testing.T) {
	dir := t.TempDir()
	for archive := range strings.Lines(tool(t, checkout, nil, "tools/dist.sh", dir)) {
		tool(t, dir, nil, "tar", "-xzf", strings.TrimSpace(archive))
	}
	for _, command := range []string{"muster", "demo"} {
		for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
			f, err := elf.Open(filepath.Join(dir, "muster-linux-"+arch, command))
			check(t, err)
			dynamic := slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
			if f.Machine != machine || dynamic {
				t.Errorf("%s for linux/%s: machine %v, dynamically linked: %v", command, arch, f.Machine, dynamic)
			}
			check(t, f.Close())
		}
		for arch, cpu := range map[string]macho.Cpu{"amd64": macho.CpuAmd64, "arm64": macho.CpuArm64} {
			f, err := macho.Open(filepath.Join(dir, "muster-darwin-"+arch, command))
			check(t, err)
			if f.Cpu != cpu {
				t.Errorf("%s for darwin/%s: CPU %v", command, arch, f.Cpu)
			}
			check(t, f.Close())
		}
	}
	wantWorkingCommands(t, filepath.Join(dir, "muster-linux-"+runtime.GOARCH))
}

func TestLibraryCompilesForWindows(t *testing.T) {
	tool(t, checkout, []string{"GOOS=windows", "CGO_ENABLED=0"}, "go", "build", ".", "./actors/...", "./messages/...", "./netio/...")
}
