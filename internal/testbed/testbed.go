// Package testbed builds and starts the programs that tests and benchmarks look at.
// Their sources are in testdata, a folder for each world.
package testbed

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
)

// T is the part of testing.TB that the benchmark runner has too.
type T interface {
	Helper()
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	TempDir() string
	Cleanup(func())
}

// Strict reports whether every toolchain must be present, as in CI.
func Strict() bool { return os.Getenv("SONDE_STRICT") != "" }

// Missing skips a test for want of a toolchain, or fails it under Strict.
func Missing(t T, what string) {
	t.Helper()
	if Strict() {
		t.Fatalf("needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Inapplicable skips a test that has no meaning here, whatever is installed: on
// another system or architecture, say. For want of a tool, use Missing.
func Inapplicable(t T, why string) {
	t.Helper()
	t.Skipf("%s", why)
}

// Need returns the path of a program on PATH.
func Need(t T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Missing(t, program)
	}
	return path
}

// NeedFile returns path, which a Debian package must have installed.
func NeedFile(t T, path, debianPackage string) string {
	t.Helper()
	if _, err := os.Stat(path); err != nil {
		Missing(t, debianPackage+" ("+path+")")
	}
	return path
}

// ToolchainDir returns $SONDE_TOOLCHAINS, or sonde/toolchains in the user's cache directory.
func ToolchainDir() string {
	cache, _ := os.UserCacheDir()
	return cmp.Or(os.Getenv("SONDE_TOOLCHAINS"), filepath.Join(cache, "sonde", "toolchains"))
}

// Toolchain returns the prefix of a conda-forge environment that .ci/install
// puts in ToolchainDir, such as jdk21 or dotnet10.
func Toolchain(t T, name string) string {
	t.Helper()
	prefix, err := filepath.EvalSymlinks(filepath.Join(ToolchainDir(), name))
	if err != nil {
		Missing(t, "the toolchain "+name+" (see .ci/run)")
	}
	return prefix
}

// Emulated reports whether this is the throwaway system of .ci/guest. It is slow, and has one build of Go, Python and Node.js.
func Emulated() bool { return os.Getenv("SONDE_EMULATED") != "" }

func soaking() bool { return os.Getenv("SONDE_SOAK") != "" }

// Soak skips a long test unless SONDE_SOAK is set.
func Soak(t T) {
	t.Helper()
	if !soaking() {
		t.Skipf("a long run; set SONDE_SOAK=1")
	}
}

// Rounds picks how often a test repeats: full if SONDE_SOAK is set.
func Rounds(quick, full int) int {
	if soaking() {
		return full
	}
	return quick
}

// start is where the test began, before any t.Chdir.
var start, _ = os.Getwd()

// Root returns the directory of sonde's go.mod.
func Root(t T) string {
	t.Helper()
	for dir := start; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			t.Fatalf("%s is not inside sonde's checkout", start)
		}
	}
}

// Workload returns the path of a test program's source, such as ("native", "target.cc").
func Workload(t T, elem ...string) string {
	t.Helper()
	return filepath.Join(Root(t), "internal", "testbed", "testdata", filepath.Join(elem...))
}

// Run runs a program, which Need finds, and returns its standard output.
func Run(t T, program string, args ...string) string {
	t.Helper()
	return Output(t, exec.Command(Need(t, program), args...))
}

// Output runs a command that must succeed, and returns its standard output.
func Output(t T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// Write makes a file in dir, with any folders it needs, and returns its path.
func Write(t T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	err := os.MkdirAll(filepath.Dir(path), 0o777)
	if err == nil {
		err = os.WriteFile(path, []byte(content), 0o777)
	}
	if err != nil {
		t.Fatalf("%v", err)
	}
	return path
}

// Read returns a file's content.
func Read(t T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

// Compile runs a C-like compiler with args and returns the path of its output, called name.
func Compile(t T, compiler, name string, args ...string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), name)
	Run(t, compiler, append(args[:len(args):len(args)], "-o", out)...)
	return out
}

// Sonde builds the command as it is released, unless $SONDE_BINARY names it, and returns its path.
func Sonde(t T) string {
	t.Helper()
	if built := os.Getenv("SONDE_BINARY"); built != "" {
		return built
	}
	out := filepath.Join(t.TempDir(), "sonde")
	cmd := exec.Command("go", "build", "-o", out, "./cmd/sonde")
	cmd.Dir, cmd.Env = Root(t), append(os.Environ(), "CGO_ENABLED=0")
	Output(t, cmd)
	return out
}
