//go:build unix

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestRunCommandsOfTheManual(t *testing.T) {
	slow(t)
	manual, err := os.ReadFile("../../docs/run.md")
	must(t, err)
	monitoring, err := os.ReadFile("../../docs/monitoring.md")
	must(t, err)
	head := unusedAddr(t)
	text := strings.NewReplacer("node-a:29400", unusedAddr(t), "head:29400", head, "0.0.0.0:29400", head, "127.0.0.1:9400", "127.0.0.1:0").
		Replace(string(manual) + string(monitoring))
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "train"), []byte("#!/bin/sh\nexec \"$SELF\" "+asRank+" barrier\n"), 0o700))

	var launchers, roots []*launched
	for _, line := range regexp.MustCompile(`(?m)^muster (run|root) [^&\n]*`).FindAllString(text, -1) {
		if addr := regexp.MustCompile(`--(?:addr|listen|metrics)[ =](\S+)`).FindStringSubmatch(line); addr != nil && !strings.HasPrefix(addr[1], "127.0.0.1:") {
			t.Fatalf("%q would leave loopback: replace its address above", line)
		}
		start := func() *launched {
			cmd := launcherCommand(dir, []string{"SELF=" + os.Args[0], "MUSTER_FAILURE_TIMEOUT=5s"}, "")
			cmd.Args = append([]string{os.Args[0]}, strings.Fields(line)[1:]...)
			return follow(t, cmd)
		}
		switch {
		case strings.HasPrefix(line, "muster root"):
			roots = append(roots, start())
		case strings.Contains(line, head):
			launchers = append(launchers, start(), start())
		default:
			launchers = append(launchers, start())
		}
	}
	if len(launchers) == 0 {
		t.Fatal("the manual shows no command")
	}
	for _, l := range launchers {
		l.exits(0)
		l.expect(`^\[\d+\] up 1 `)
	}
	for _, root := range roots {
		root.exits(0)
	}
}
