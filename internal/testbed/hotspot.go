package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// JDKReleases are the feature releases that sonde is tested on.
var JDKReleases = []int{8, 11, 17, 21, 25}

// A JDK is an installed Java development kit.
type JDK struct {
	Release int
	Home    string
	t       T
}

// Java returns a JDK of a feature release: conda-forge's, or else the machine's own if it is that.
func Java(t T, release int) JDK {
	t.Helper()
	if home, own := ownJDK(); own == release && !hasJDK(release) && !Strict() {
		return JDK{release, home, t}
	}
	return jdkOf(t, release, filepath.Join(Toolchain(t, "jdk"+strconv.Itoa(release)), "bin", "javac")) // java may be a link into jre/
}

// AnyJava is for a test that any release serves. It prefers the given one, and otherwise takes the oldest.
func AnyJava(t T, preferred int) JDK {
	t.Helper()
	if all := InstalledJDKs(); len(all) > 0 && !slices.Contains(all, preferred) && !Strict() {
		preferred = all[0]
	}
	return Java(t, preferred)
}

// InstalledJDKs lists the releases that Java can give, the oldest first.
func InstalledJDKs() []int {
	all := slices.DeleteFunc(slices.Clone(JDKReleases), func(release int) bool { return !hasJDK(release) })
	if _, own := ownJDK(); own != 0 && !slices.Contains(all, own) && !Strict() {
		all = append(all, own)
	}
	slices.Sort(all)
	return all
}

func hasJDK(release int) bool {
	_, err := os.Stat(filepath.Join(ToolchainDir(), "jdk"+strconv.Itoa(release)))
	return err == nil
}

// ownJDK finds the JDK in JAVA_HOME or on PATH. The release is zero if there is none.
func ownJDK() (home string, release int) {
	for _, javac := range []string{filepath.Join(os.Getenv("JAVA_HOME"), "bin", "javac"), "javac"} {
		path, err := exec.LookPath(javac)
		if err != nil {
			continue
		}
		path, _ = filepath.EvalSymlinks(path)
		home = filepath.Dir(filepath.Dir(path))
		text, _ := os.ReadFile(filepath.Join(home, "release"))
		_, version, _ := strings.Cut(string(text), `JAVA_VERSION="`)
		if _, err := fmt.Sscanf(strings.TrimPrefix(version, "1."), "%d", &release); err == nil {
			return home, release
		}
	}
	return "", 0
}

// Stripped returns a JDK like j whose libjvm.so has no symbol table, as some distributions ship it.
func (j JDK) Stripped() JDK {
	j.t.Helper()
	Need(j.t, "strip")
	home := filepath.Join(j.t.TempDir(), "jdk")
	Run(j.t, "cp", "-rs", j.Home, home)
	// These two find the rest from where they really are.
	for _, pattern := range []string{"bin/java", "lib/server/libjvm.so", "jre/lib/*/server/libjvm.so"} {
		links, _ := filepath.Glob(filepath.Join(home, pattern))
		for _, link := range links {
			if err := os.Remove(link); err != nil {
				j.t.Fatalf("%v", err)
			}
			Run(j.t, "strip", "-o", link, j.Home+strings.TrimPrefix(link, home))
		}
	}
	j.Home = home
	return j
}

// GraalVM returns the JDK inside conda-forge's graalpy, whose top tier is the Graal compiler.
func GraalVM(t T) JDK {
	t.Helper()
	return jdkOf(t, 17, filepath.Join(Toolchain(t, "graalvm"), "lib", "jvm", "bin", "java"))
}

// DebianJava returns Debian's JDK 17. Its jhsdb works, which that of
// conda-forge's builds from 17 on does not.
func DebianJava(t T) JDK {
	t.Helper()
	return jdkOf(t, 17, NeedFile(t, "/usr/lib/jvm/java-17-openjdk-"+runtime.GOARCH+"/bin/jhsdb", "openjdk-17-jdk-headless"))
}

func jdkOf(t T, release int, tool string) JDK {
	t.Helper()
	path, err := filepath.EvalSymlinks(tool)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return JDK{release, filepath.Dir(filepath.Dir(path)), t}
}

// Tool returns the path of one of the JDK's programs.
func (j JDK) Tool(name string) string { return filepath.Join(j.Home, "bin", name) }

// Run runs one of the JDK's programs, tuned to start quickly, and returns its output.
func (j JDK) Run(name string, args ...string) string {
	j.t.Helper()
	return Run(j.t, j.Tool(name), append([]string{"-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"}, args...)...)
}

// Library returns the path of the JDK's libjvm.so.
func (j JDK) Library() string {
	if j.Release == 8 {
		return filepath.Join(j.Home, "jre", "lib", map[string]string{"amd64": "amd64", "arm64": "aarch64"}[runtime.GOARCH], "server", "libjvm.so")
	}
	return filepath.Join(j.Home, "lib", "server", "libjvm.so")
}

// Compile compiles workloads, given by class name, and returns the class path.
func (j JDK) Compile(classes ...string) string {
	j.t.Helper()
	dir := j.t.TempDir()
	args := []string{"-g", "-encoding", "UTF-8", "-d", dir}
	for _, class := range classes {
		args = append(args, Workload(j.t, "hotspot", class+".java"))
	}
	j.Run("javac", args...)
	return dir
}

// CompileC compiles a workload in C against the JDK's headers.
func (j JDK) CompileC(source, output string, args ...string) string {
	j.t.Helper()
	include := filepath.Join(j.Home, "include")
	return Compile(j.t, "gcc", output, append([]string{"-g", "-O1", "-I", include, "-I", filepath.Join(include, "linux"), Workload(j.t, "hotspot", source)}, args...)...)
}

// smallJVM has the options that keep a JVM's core small. Later options override them.
var smallJVM = []string{"-Xmx64m", "-XX:ReservedCodeCacheSize=32m", "-XX:CompressedClassSpaceSize=32m", "-Xss512k"}

// Start runs java with a class path and further arguments, until it prints "ready".
func (j JDK) Start(classPath string, args ...string) *Program {
	j.t.Helper()
	cmd := exec.Command(j.Tool("java"), append(append([]string{"-cp", classPath}, smallJVM...), args...)...)
	cmd.Env = append(os.Environ(), "MALLOC_ARENA_MAX=1")
	p := Launch(j.t, cmd)
	// A JVM that is killed leaves its counters behind.
	j.t.Cleanup(func() {
		files, _ := filepath.Glob("/tmp/hsperfdata_*/" + p.Arg())
		for _, file := range append(files, "/tmp/.java_pid"+p.Arg()) {
			_ = os.Remove(file)
		}
	})
	p.Await("ready")
	return p
}

// LogCompilations are the options that CompiledMethods needs.
var LogCompilations = []string{"-XX:+PrintCompilation", "-XX:+DisplayVMOutputToStderr"}

// CompiledMethods counts the compilations that a JVM says it has made and not given up.
func CompiledMethods(p *Program) int {
	inUse := map[string]bool{}
	for line := range strings.Lines(string(Read(p.t, p.stderr))) {
		if !strings.Contains(line, "::") {
			continue
		}
		if id := strings.Fields(line)[1]; strings.Contains(line, " made ") || strings.Contains(line, "COMPILE SKIPPED") {
			delete(inUse, id)
		} else {
			inUse[id] = true
		}
	}
	return len(inUse)
}
