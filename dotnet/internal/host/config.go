package host

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A Refusal says why the host would not start an application.
type Refusal struct{ File, Reason string }

func (r *Refusal) Error() string { return r.File + " is not valid: " + r.Reason }

func refuse(file, format string, args ...any) error {
	return &Refusal{file, fmt.Sprintf(format, args...)}
}

// A config is a runtimeconfig.json.
type config struct {
	frameworks    []Framework
	selfContained bool // it lists the frameworks that the application includes
	probes        []string
	useRIDGraph   bool
}

// policies run from the strictest to the most lenient.
var policies = []string{"Disable", "LatestPatch", "Minor", "LatestMinor", "Major", "LatestMajor"}

// A configReader reads one file, over the defaults that others have given.
type configReader struct {
	config
	path     string
	defaults Framework

	// The settings of .NET Core 2 and the one that replaced them exclude each other.
	hasOldSetting, hasNewSetting bool
}

// readConfig reads a runtimeconfig.json, after the runtimeconfig.dev.json beside it.
func (h *Host) readConfig(path string) (config, error) {
	r := configReader{path: path, defaults: Framework{RollForward: "Minor"}}
	if level := os.Getenv("DOTNET_ROLL_FORWARD_ON_NO_CANDIDATE_FX"); level != "" {
		r.defaults.RollForward = oldPolicy(level)
	}
	if dev, ok := h.Files.Find(strings.TrimSuffix(path, filepath.Ext(path)) + ".dev.json"); ok {
		// The host goes on without what it cannot read of this one.
		if root, err := h.readJSON(dev); err == nil {
			_ = r.readOptions(root.get("runtimeOptions"))
		}
	}
	root, err := h.readJSON(path)
	if err != nil {
		return config{}, err
	}
	options := root.get("runtimeOptions")
	if !options.isObject() && options != "null" {
		return config{}, refuse(path, `it has no object "runtimeOptions", in just that letter case`)
	}
	err = r.readOptions(options)
	return r.config, err
}

func (r *configReader) readOptions(options value) error {
	if use := options.get("configProperties").get("System.Runtime.Loader.UseRidGraph"); use != "" {
		r.useRIDGraph = strings.EqualFold(cmp.Or(use.text(), string(use)), "true")
	}
	switch paths := options.get("additionalProbingPaths"); {
	case paths.isString():
		r.probes = slices.Insert(r.probes, 0, paths.text())
	case paths.isArray():
		var listed []string
		for _, path := range paths.members() {
			listed = append(listed, path.text())
		}
		r.probes = append(listed, r.probes...)
	case paths != "":
		return refuse(r.path, "additionalProbingPaths must be a path or a list of paths")
	}
	if err := r.readRollSettings(options, &r.defaults); err != nil {
		return err
	}
	var references []value
	if only := options.get("framework"); only != "" {
		references = append(references, only)
	}
	for _, reference := range options.get("frameworks").members() {
		references = append(references, reference)
	}
	for _, reference := range references {
		if err := r.readFramework(reference); err != nil {
			return err
		}
	}
	r.selfContained = options.get("includedFrameworks") != ""
	if r.selfContained && len(r.frameworks) > 0 {
		return refuse(r.path, "includedFrameworks may not stand beside framework or frameworks")
	}
	return nil
}

func (r *configReader) readFramework(reference value) error {
	f := r.defaults
	f.Name, f.Requested = reference.get("name").text(), reference.get("version").text()
	if _, ok := parseVersion(f.Requested); !ok || !filepath.IsLocal(f.Name) {
		return refuse(r.path, `a framework needs a "name" and a "version" such as 8.0.0, not %q and %q`, f.Name, f.Requested)
	}
	if slices.ContainsFunc(r.frameworks, func(other Framework) bool { return other.Name == f.Name }) {
		return refuse(r.path, "it names the framework %s twice", f.Name)
	}
	err := r.readRollSettings(reference, &f)
	if policy := os.Getenv("DOTNET_ROLL_FORWARD"); policy != "" && err == nil {
		f.RollForward, err = r.policy("DOTNET_ROLL_FORWARD", policy)
	}
	f.anyPreview = os.Getenv("DOTNET_ROLL_FORWARD_TO_PRERELEASE") == "1"
	r.frameworks = append(r.frameworks, f)
	return err
}

func (r *configReader) readRollSettings(settings value, f *Framework) (err error) {
	if policy := settings.get("rollForward"); policy != "" {
		r.hasNewSetting = true
		f.RollForward, err = r.policy("rollForward", cmp.Or(policy.text(), string(policy)))
	}
	if apply := settings.get("applyPatches"); apply != "" {
		r.hasOldSetting, f.keepPatch = true, apply != "true"
	}
	if level := settings.get("rollForwardOnNoCandidateFx"); level != "" {
		r.hasOldSetting, f.RollForward = true, oldPolicy(string(level))
	}
	if r.hasOldSetting && r.hasNewSetting {
		return refuse(r.path, "rollForward may not stand beside applyPatches or rollForwardOnNoCandidateFx")
	}
	return err
}

func (r *configReader) policy(setting, name string) (string, error) {
	known := slices.IndexFunc(policies, func(p string) bool { return strings.EqualFold(p, name) })
	if known < 0 {
		return "", refuse(r.path, "%s is %q, and must be one of %s", setting, name, strings.Join(policies, ", "))
	}
	return policies[known], nil
}

// oldPolicy translates a level of rollForwardOnNoCandidateFx.
func oldPolicy(level string) string {
	names := [...]string{"LatestPatch", "Minor", "Major"}
	if n, _ := strconv.Atoi(level); n >= 0 && n < len(names) {
		return names[n]
	}
	return "Disable"
}
