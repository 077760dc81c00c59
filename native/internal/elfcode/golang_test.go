package elfcode_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native/internal/elfcode"
)

func TestGo127(t *testing.T) {
	t.Setenv("GOTOOLCHAIN", "go1.27.3")
	t.Setenv("GOPROXY", "off")
	if exec.Command(testbed.Need(t, "go"), "version").Run() != nil {
		testbed.Missing(t, "go1.27.3 (see .ci/install)")
	}
	want := regexp.MustCompile(`^added main\.added; data changed data_\w+ data$`)
	modes := [][]string{{"amd64"}, {"amd64", "-ldflags=-s"}, {"arm64"}, {"amd64", "-buildmode=pie"}}
	for _, mode := range modes[:testbed.Rounds(1, len(modes))] {
		a, b := open(t, buildGo(t, "$1", mode[0], mode[1:]...)), open(t, buildGo(t, "$2", mode[0], mode[1:]...))
		if r := compare(t, a, b, 0); !want.MatchString(summary(r)) || r.Same < 1000 {
			t.Errorf("%s: %d the same, and %s", mode, r.Same, summary(r))
		}
	}
}

func TestUnknownGoIsRefused(t *testing.T) {
	data := testbed.Read(t, buildGo(t, "$1", "amd64"))
	release := []byte(runtime.Version()[:len("go1.26")])
	for why, changed := range map[string][]byte{
		"go1.99":         bytes.ReplaceAll(data, release, []byte("go1.99")),
		"function table": bytes.ReplaceAll(data, []byte("\xf1\xff\xff\xff\x00\x00\x01\x08"), []byte("\xf2\xff\xff\xff\x00\x00\x01\x08")),
	} {
		_, err := elfcode.Open("app", changed, elfcode.Options{})
		if err == nil || !strings.Contains(err.Error(), "a Go whose layout is not known") || !strings.Contains(err.Error(), why) {
			t.Errorf("%s: %v", why, err)
		}
	}
}

// With a large file in it, the program's addresses reach the values of some pointer masks.
func TestGoEmbeddedFileIsOneDatum(t *testing.T) {
	build := func(size int) string {
		dir := t.TempDir()
		testbed.Write(t, dir, "go.mod", "module sample\n\ngo 1.22\n")
		testbed.Write(t, dir, "main.go", "package main\nimport (_ \"embed\"; \"fmt\")\n//go:embed blob\nvar s string\nfunc main() { fmt.Println(s) }\n")
		testbed.Write(t, dir, "blob", strings.Repeat("\x00\x10\x50\x00\x00\x00\x00\x00", 8)+strings.Repeat("x", size))
		cmd := exec.Command(testbed.Need(t, "go"), "build", "-o", "out")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0")
		testbed.Output(t, cmd)
		return filepath.Join(dir, "out")
	}
	if r := compare(t, open(t, build(300_000)), open(t, build(3_000_000)), 0); summary(r) != "data changed main.s data" {
		t.Error(summary(r))
	}
}
