package host

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// CoreFramework is the framework under all others.
const CoreFramework = "Microsoft.NETCore.App"

// A Framework is a shared framework that was asked for.
type Framework struct {
	Name, Requested string
	RollForward     string

	// Version and Dir are empty if no installed version will do. Rejected then
	// has the folders of those that are there.
	Version, Dir string
	Rejected     []string

	keepPatch  bool
	anyPreview bool // a preview is as good as a release
}

// selectFrameworks also follows each framework to those it rests on. Where two
// ask for the same one, the higher version is asked for, by the stricter rules.
func (h *Host) selectFrameworks(path string, queue []Framework) ([]Framework, error) {
	var selected []Framework
	for ; len(queue) > 0; queue = queue[1:] {
		f := queue[0]
		if i := slices.IndexFunc(selected, func(s Framework) bool { return s.Name == f.Name }); i >= 0 {
			var ok bool
			if f, ok = reconcile(selected[i], f); !ok {
				return nil, refuse(path, "%s is asked for as %s and as %s, and the lower may not roll forward so far", f.Name, selected[i].Requested, queue[0].Requested)
			}
			if was := selected[i]; f.Requested == was.Requested && f.RollForward == was.RollForward && f.keepPatch == was.keepPatch {
				continue
			}
			selected = slices.Delete(selected, i, i+1)
		}
		f = h.Select(f)
		selected = append(selected, f)
		if own, ok := h.Files.Find(filepath.Join(f.Dir, f.Name+configSuffix)); f.Dir != "" && ok {
			config, err := h.readConfig(own)
			if err != nil {
				return nil, err
			}
			queue = append(queue, config.frameworks...)
		}
	}
	return selected, nil
}

// reconcile merges two requests for one framework, and reports false if they conflict.
func reconcile(lower, higher Framework) (Framework, bool) {
	if compareVersions(lower.Requested, higher.Requested) > 0 {
		lower, higher = higher, lower
	}
	low, _ := parseVersion(lower.Requested)
	high, _ := parseVersion(higher.Requested)
	merged := Framework{
		Name: higher.Name, Requested: higher.Requested,
		keepPatch: lower.keepPatch || higher.keepPatch, anyPreview: higher.anyPreview,
	}
	// The reach is the shorter of the two, and is used to its end if either says so.
	reach := func(f Framework) int { return slices.Index(policies, f.RollForward) }
	merged.RollForward = policies[min(reach(lower), reach(higher))]
	if (merged.RollForward == "Minor" || merged.RollForward == "Major") && (lower.takesLatest() || higher.takesLatest()) {
		merged.RollForward = "Latest" + merged.RollForward
	}
	return merged, lower.allows(low, high)
}

func (f *Framework) takesLatest() bool {
	return f.RollForward == "LatestMinor" || f.RollForward == "LatestMajor"
}

// Searched returns the folders in which versions of a framework are looked for.
func (h *Host) Searched(name string) []string {
	dirs := make([]string, len(h.Installations))
	for i, root := range h.Installations {
		dirs[i] = filepath.Join(root, "shared", name)
	}
	return dirs
}

// Select fills in the version that a request gets, from the first place that has one.
func (h *Host) Select(f Framework) Framework {
	places := [][]string{slices.DeleteFunc(slices.Clone(h.Frameworks), func(dir string) bool {
		return !strings.EqualFold(filepath.Base(filepath.Dir(dir)), f.Name)
	})}
	for _, dir := range h.Searched(f.Name) {
		folder := h.Files.Folder(dir)
		var versions []string
		for _, name := range slices.Concat(folder.Folders, folder.Files) { // a version may be a link
			// An update leaves empty folders behind, which the host tells by this file.
			if _, err := os.Stat(filepath.Join(dir, name, f.Name+".deps.json")); err == nil {
				versions = append(versions, filepath.Join(dir, name))
			}
		}
		places = append(places, versions)
	}
	for _, dirs := range places {
		if f.Dir = f.pick(dirs); f.Dir != "" {
			f.Version, f.Rejected = filepath.Base(f.Dir), nil
			break
		}
		f.Rejected = append(f.Rejected, dirs...)
	}
	return f
}

// pick applies the roll-forward policy to folders named for their versions.
func (f *Framework) pick(dirs []string) string {
	want, _ := parseVersion(f.Requested)
	versionOf := func(dir string) version {
		v, _ := parseVersion(filepath.Base(dir))
		return v
	}
	dirs = slices.DeleteFunc(slices.Clone(dirs), func(dir string) bool { return !f.allows(want, versionOf(dir)) })
	isPreview := func(dir string) bool { return versionOf(dir).preview != "" }
	if releases := slices.DeleteFunc(slices.Clone(dirs), isPreview); want.preview == "" && !f.anyPreview && len(releases) > 0 {
		dirs = releases
	}
	if len(dirs) == 0 {
		return ""
	}
	slices.SortStableFunc(dirs, func(a, b string) int { return versionOf(a).compare(versionOf(b)) })
	if f.takesLatest() {
		return dirs[len(dirs)-1]
	}
	// The nearest version, at its latest patch.
	best, nearest := dirs[0], versionOf(dirs[0])
	for _, dir := range dirs {
		if v := versionOf(dir); !f.keepPatch && nearest.preview == "" && v.major == nearest.major && v.minor == nearest.minor {
			best = dir
		}
	}
	return best
}

func (f *Framework) allows(want, have version) bool {
	switch order := have.compare(want); {
	case have == version{} || order < 0:
		return false
	case f.RollForward == "Disable", f.RollForward == "LatestPatch" && f.keepPatch:
		return order == 0
	case f.RollForward == "LatestPatch":
		return have.major == want.major && have.minor == want.minor
	case strings.HasSuffix(f.RollForward, "Minor"):
		return have.major == want.major
	}
	return true
}

type version struct {
	major, minor, patch int
	preview             string
}

func parseVersion(text string) (version, bool) {
	text, _, _ = strings.Cut(text, "+")
	numbers, preview, _ := strings.Cut(text, "-")
	v := version{preview: preview}
	parts := strings.Split(numbers, ".")
	if len(parts) != 3 {
		return version{}, false
	}
	for i, number := range []*int{&v.major, &v.minor, &v.patch} {
		if *number, _ = strconv.Atoi(parts[i]); strconv.Itoa(*number) != parts[i] { // no leading zero either
			return version{}, false
		}
	}
	return v, true
}

func (v version) compare(w version) int {
	order := cmp.Or(cmp.Compare(v.major, w.major), cmp.Compare(v.minor, w.minor), cmp.Compare(v.patch, w.patch))
	if v.preview == "" || w.preview == "" { // a release follows its previews
		return cmp.Or(order, cmp.Compare(len(w.preview), len(v.preview)))
	}
	return cmp.Or(order, compareDotted(v.preview, w.preview))
}

func compareVersions(a, b string) int {
	v, _ := parseVersion(a)
	w, _ := parseVersion(b)
	return v.compare(w)
}

// compareDotted orders dotted lists, by value where both parts are numbers.
func compareDotted(a, b string) int {
	return slices.CompareFunc(strings.Split(a, "."), strings.Split(b, "."), func(a, b string) int {
		m, errA := strconv.Atoi(a)
		n, errB := strconv.Atoi(b)
		if errA != nil || errB != nil {
			return cmp.Compare(a, b)
		}
		return cmp.Compare(m, n)
	})
}

// IsInstallation reports whether a folder is the root of a .NET installation.
func IsInstallation(dir string) bool {
	info, err := os.Stat(filepath.Join(dir, "shared", CoreFramework))
	return err == nil && info.IsDir()
}

// Installed returns where this machine has .NET, if anywhere. As for the host,
// the first of the usual places settles it.
func Installed() (string, bool) {
	places := []string{os.Getenv("DOTNET_ROOT")}
	if program, err := exec.LookPath("dotnet"); err == nil {
		program, _ = filepath.EvalSymlinks(program)
		places = append(places, filepath.Dir(program))
	}
	if runtime.GOOS == "windows" {
		places = append(places, filepath.Join(os.Getenv("ProgramFiles"), "dotnet"))
	} else {
		registered, _ := os.ReadFile("/etc/dotnet/install_location")
		places = append(places, strings.TrimSpace(string(registered)), "/usr/share/dotnet", "/usr/lib/dotnet", "/usr/local/share/dotnet")
	}
	for _, place := range places {
		if filepath.IsAbs(place) && IsInstallation(place) {
			return filepath.Clean(place), true
		}
	}
	return "", false
}
