package api_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestGuaranteesNameTestsThatExist(t *testing.T) {
	var sources strings.Builder
	for _, dir := range []string{"*", "*/*", "actors/*/internal/*", "cmd/*/internal/*"} {
		files, err := filepath.Glob(filepath.Join("../..", dir, "*_test.go"))
		must(t, err)
		for _, file := range files {
			source, err := os.ReadFile(file)
			must(t, err)
			sources.Write(source)
		}
	}
	page, err := os.ReadFile("../../docs/guarantees.md")
	must(t, err)
	testName := regexp.MustCompile(`\b(Test|Fuzz)[A-Z]\w+`)
	for _, name := range testName.FindAllString(string(page), -1) {
		if !strings.Contains(sources.String(), "\nfunc "+name+"(") {
			t.Errorf("there is no %s", name)
		}
	}
	for rule := 1; rule <= 34; rule++ {
		_, section, _ := strings.Cut(string(page), fmt.Sprintf("\n### %d. ", rule))
		if section, _, _ = strings.Cut(section, "\n#"); !testName.MatchString(section) {
			t.Errorf("rule %d names no test", rule)
		}
	}
}
