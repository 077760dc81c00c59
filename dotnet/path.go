package dotnet

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
)

// normalisePath makes a path or file:// URL absolute and clean.
func normalisePath(given string) (string, error) {
	path := given
	if scheme, _, isURL := strings.Cut(given, "://"); isURL && !strings.ContainsAny(scheme, `/\`) {
		u, err := url.Parse(given)
		if err != nil || u.Scheme != "file" || u.Host != "" && u.Host != "localhost" || u.RawQuery+u.Fragment != "" {
			return "", fmt.Errorf("%q is neither a path nor the URL of a local file, such as file:///opt/app", given)
		}
		if path = u.Path; filepath.VolumeName(strings.TrimPrefix(path, "/")) != "" { // file:///C:/app
			path = path[1:]
		}
	}
	switch {
	case strings.TrimSpace(path) == "":
		return "", advice.Errorf("the path %q is empty; write . for the working directory", given)
	case strings.ContainsRune(path, 0):
		return "", fmt.Errorf("the path %q holds a NUL character", given)
	}
	return filepath.Abs(path)
}

// normaliseDirectories also drops those that are named again, under any name.
func normaliseDirectories(given []string) ([]string, error) {
	var dirs []string
	seen := map[string]bool{}
	for _, name := range given {
		dir, err := normalisePath(name)
		if err != nil {
			return nil, err
		}
		resolved, err := filepath.EvalSymlinks(dir + string(filepath.Separator)) // which fails for a file
		if err != nil {
			return nil, fmt.Errorf("cannot search %s: %w", name, cause(err))
		}
		if !seen[resolved] {
			seen[resolved], dirs = true, append(dirs, dir)
		}
	}
	return dirs, nil
}

// cause drops the operation and path that package os puts before an error.
func cause(err error) error {
	if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}
