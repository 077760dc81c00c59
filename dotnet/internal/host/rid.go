package host

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
)

// CurrentRID returns the portable runtime identifier of this machine.
func CurrentRID() string {
	names := map[string]string{"windows": "win", "darwin": "osx", "amd64": "x64"}
	return cmp.Or(names[runtime.GOOS], runtime.GOOS) + "-" + cmp.Or(names[runtime.GOARCH], runtime.GOARCH)
}

// The parts of the identifiers in .NET's catalogue.
const (
	processors    = "x64 x86 arm arm64 armel armv6 loongarch64 mips64 ppc64le riscv64 s390x wasm"
	distributions = "arch centos debian exherbo fedora gentoo linuxmint manjaro miraclelinux ol opensuse rhel rocky sles tizen ubuntu"
	otherUnixes   = "freebsd haiku illumos ios iossimulator linux maccatalyst omnios openindiana osx smartos solaris tvos tvossimulator"
)

func among(words, word string) bool { return slices.Contains(strings.Fields(words), word) }

// Fallbacks lists the identifiers that serve a platform, the most specific first:
// the one given, and then the portable ones.
func Fallbacks(rid string) ([]string, error) {
	system, processor := rid, ""
	if i := strings.LastIndexByte(rid, '-'); i >= 0 && among(processors, rid[i+1:]) {
		system, processor = rid[:i], rid[i:]
	}
	var systems []string
	switch name := strings.TrimRight(system, ".0123456789"); { // win10, ubuntu.22.04
	case name == "win", name == "browser", name == "wasi", name == "unix":
		systems = []string{name}
	case name == "alpine", name == "linux-musl":
		systems = []string{"linux-musl", "linux", "unix"}
	case name == "android", name == "linux-bionic":
		systems = []string{name, "linux-bionic", "linux", "unix"}
	case among(distributions, name):
		systems = []string{"linux", "unix"}
	case among(otherUnixes, name):
		systems = []string{name, "unix"}
	case rid != "any":
		return nil, advice.Errorf("%q is not a runtime identifier; give one such as linux-x64, linux-musl-arm64, win-x64 or osx-arm64", rid)
	}
	rids := []string{rid}
	for _, system := range systems {
		rids = append(rids, system+processor, system)
	}
	return append(rids, "any"), nil
}

// rids returns the identifiers whose files an application takes, the best first.
//
// Before .NET 8, and since then with UseRidGraph, the host starts from the
// distribution and its version, and follows the graph in the deps.json of the core framework.
func (h *Host) rids(app *App, useGraph bool) ([]string, error) {
	portable, err := Fallbacks(cmp.Or(h.RID, CurrentRID()))
	exact := cmp.Or(h.RID, os.Getenv("DOTNET_RUNTIME_ID"))
	if err != nil {
		return nil, err
	}
	graphFile := app.Deps
	if i := slices.IndexFunc(app.Frameworks, func(f Framework) bool { return f.Name == CoreFramework && f.Dir != "" }); i >= 0 {
		v, _ := parseVersion(app.Frameworks[i].Version)
		graphFile, useGraph = app.Frameworks[i].depsFile(), useGraph || v.major < 8
	}
	if !useGraph {
		return slices.Insert(portable, 0, cmp.Or(exact, portable[0])), nil
	}
	root, _ := h.readJSON(graphFile) // without a graph, the portable ones remain
	for _, start := range []string{cmp.Or(exact, machineRID()), portable[min(1, len(portable)-1)]} {
		if fallbacks := root.get("runtimes").get(start); fallbacks != "" {
			rids := []string{start}
			for _, rid := range fallbacks.members() {
				rids = append(rids, rid.text())
			}
			return rids, nil
		}
	}
	// A framework has the graph of its own system only.
	if processor, ok := strings.CutPrefix(portable[min(1, len(portable)-1)], "win-"); ok {
		for _, system := range []string{"win7", "win8", "win81", "win10"} {
			portable = slices.Insert(portable, 1, system+"-"+processor, system)
		}
	}
	return portable, nil
}

// machineRID returns such as "debian.12-x64", or "" on another system than Linux.
func machineRID() string {
	release, err := os.ReadFile("/etc/os-release")
	if err != nil {
		return ""
	}
	fields := map[string]string{}
	for line := range strings.Lines(string(release)) {
		key, text, _ := strings.Cut(line, "=")
		fields[key] = strings.Trim(text, "\"'\n")
	}
	numbers := strings.Split(fields["VERSION_ID"], ".")
	switch fields["ID"] {
	case "rhel", "rocky":
		numbers = numbers[:1]
	case "alpine":
		numbers = numbers[:min(len(numbers), 2)]
	}
	_, processor, _ := strings.Cut(CurrentRID(), "-")
	return strings.TrimSuffix(fields["ID"]+"."+strings.Join(numbers, "."), ".") + "-" + processor
}

func (f Framework) depsFile() string { return filepath.Join(f.Dir, f.Name+".deps.json") }
