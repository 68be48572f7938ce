//go:build unix

package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	saysPeerIsPlain     = "this process is encrypted, and the peer is not"
	saysPeerIsEncrypted = "the peer is encrypted, and this process is not"
)

// encryptedRank runs one of the tests' programs over TCP, and only with an encrypted token.
func encryptedRank(program string) []string {
	const script = `case $MUSTER_ID in musters://*) MUSTER_TCP_ONLY=1 exec "$@";; esac; echo WRONG token`
	return append([]string{"sh", "-c", script, "sh"}, rank(program)...)
}

// refused runs a command that must fail, and say why.
func refused(t *testing.T, want, env, args string) {
	t.Helper()
	cmd := command(t, strings.Fields(env), strings.Fields(args)...)
	out, _ := cmd.CombinedOutput()
	if text := string(out); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
		t.Errorf("muster %s: %v, want %q in:\n%s", args, cmd.ProcessState, want, out)
	}
}

func TestEncryptedRootIsFollowedByItsToken(t *testing.T) {
	t.Parallel()
	for env, flags := range map[string]string{"": "--encrypt", "MUSTER_ENCRYPT=1": ""} {
		_, id := startRoot(t, strings.Fields(env), strings.Fields("--listen 127.0.0.1:0 "+flags)...)
		file := filepath.Join(t.TempDir(), "job.token")
		must(t, os.WriteFile(file, []byte(id.Token()+"\r\n"), 0o600))
		byAddr := "MUSTER_ADDR=" + id.Addr() + " MUSTER_SECRET=" + id.Secret()
		for _, c := range [][2]string{
			{"", "status --token-file " + file},
			{"MUSTER_ID=" + id.Token(), "status"},
			{byAddr, "status --encrypt"},
			{byAddr + " MUSTER_ENCRYPT=1", "status"},
			{"MUSTER_RANK=0 MUSTER_SIZE=1 MUSTER_ID=" + id.Token(), "bench --ops none"},
		} {
			succeed(t, command(t, strings.Fields(c[0]), strings.Fields(c[1])...))
		}
		refused(t, saysPeerIsEncrypted, byAddr, "status")
	}
}

func TestEncryptedStatusNeverAsksInClear(t *testing.T) {
	_, id := startRoot(t, nil, "--listen", "127.0.0.1:0")
	file := filepath.Join(t.TempDir(), "job.token")
	must(t, os.WriteFile(file, []byte(id.Token()), 0o600))
	refused(t, saysPeerIsPlain, "", "status --encrypt --token-file "+file)
	refused(t, saysPeerIsPlain, "MUSTER_ENCRYPT=1 MUSTER_ID="+id.Token(), "status")
}

func TestEncryptingWithoutASecretStartsNothing(t *testing.T) {
	addr := unusedAddr(t)
	for _, c := range [][2]string{
		{"", "run --encrypt -n 1 --nodes 2 --node-rank 0 --addr " + addr + " -- true"},
		{"MUSTER_ENCRYPT=1", "run -n 1 --nodes 1:2 --addr " + addr + " -- true"},
		{"", "root --encrypt --nodes 1:2 --listen " + addr},
		{"MUSTER_ID=musters://" + addr, "root"},
		{"MUSTER_ADDR=" + addr, "status --encrypt"},
		{"MUSTER_ENCRYPT=1 MUSTER_RANK=0 MUSTER_SIZE=2 MUSTER_ADDR=" + addr, "bench"},
	} {
		refused(t, "encryption needs a secret: set MUSTER_SECRET", c[0], c[1])
	}
	refused(t, `MUSTER_ENCRYPT="tls": want 1 or 0`, "MUSTER_ENCRYPT=tls", "run -n 1 -- true")
}

func TestEncryptedRunRecoversAndIsListed(t *testing.T) {
	l := launchJob(t, "-n 3 --encrypt --restart failed", encryptedRank("steady")...)
	pids := l.up(1, 0, 3)
	sigkill(t, pids[1])
	replaced(t, pids, l.up(2, 0, 3), 1)
	if report := l.report(); report.Epoch != 2 {
		t.Errorf("the status is %+v", report.Report)
	}
	l.finish()
	l.exits(0)
	l.never("musters://")
}

func TestEncryptedNodesRefuseAPlainLauncher(t *testing.T) {
	c := startClusterWith(t, []string{"MUSTER_TCP_ONLY=1"}, "--encrypt --restart failed", encryptedRank("steady")...)
	pids := c.up(1)
	refused(t, saysPeerIsEncrypted, "MUSTER_SECRET=hunter2", "run -n 2 --nodes 3 --node-rank 1 --addr "+c.addr+" -- true")
	c.nodes[0].expect(saysPeerIsPlain)
	sigkill(t, pids[3])
	replaced(t, pids, c.up(2), 3)
	if report := c.nodes[2].report(); report.Size != 6 {
		t.Errorf("the status is %+v", report.Report)
	}
	for _, l := range c.nodes {
		l.finish()
	}
	c.exits(0)
}

func TestEncryptedMachinesComeAndGo(t *testing.T) {
	slow(t)
	f := &farm{t: t, dir: t.TempDir(), addr: unusedAddr(t), nodes: "1:2", flags: "-n 2 --encrypt", program: encryptedRank("counter")}
	root := launcherCommand(f.dir, f.env(), "")
	root.Args = []string{os.Args[0], "root", "--encrypt", "--listen", f.addr, "--nodes", f.nodes}
	f.root = follow(t, root)
	f.root.expect("muster: listening")
	a, b := f.add(), f.add()
	both := forms(nil, a, b)
	awaitStatus(t, append(a.cmd.Env, "MUSTER_ENCRYPT=1"), "launchers working: 2")
	refused(t, saysPeerIsEncrypted, strings.Join(f.env(), " "), "run -n 2 --nodes 1:2 -- true")
	f.root.expect(saysPeerIsPlain)
	a.kill()
	kept(t, both, forms(both, b), 2)
	b.touch("finish")
	f.exits(0, []*launched{b}, "the job finished$")
}

func TestEncryptedLauncherRefusesAPlainRoot(t *testing.T) {
	f := startFarm(t, "1:2", "-n 1", "true")
	refused(t, saysPeerIsPlain, strings.Join(f.env(), " "), "run --encrypt -n 1 --nodes 1:2 -- true")
	f.root.expect(saysPeerIsEncrypted)
}
