package dump

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/inputs"
)

// writeDirectory puts the outputs in dir. A new directory appears whole. In one
// that exists, files that are no part of a dump are left alone.
func writeDirectory(dir string, outputs []output, force bool) error {
	dir = filepath.Clean(dir)
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		temp, done := atomicfile.Stage(dir)
		defer done()
		if err := writeFiles(temp, outputs); err != nil {
			return fmt.Errorf("cannot write %s: %w", dir, reason(err))
		}
		return os.Rename(temp, dir)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir)
	}

	stale, err := checkOverwrite(dir, outputs, force)
	if err != nil {
		return err
	}
	temp, done := atomicfile.Stage(filepath.Join(dir, sectionsFile))
	defer done()
	if err := writeFiles(temp, outputs); err != nil {
		return fmt.Errorf("cannot write %s: %w", dir, reason(err))
	}
	// sections.txt goes first and comes back last, so that a mixture of two
	// dumps never packs.
	for _, name := range append([]string{sectionsFile}, stale...) {
		if err := os.Remove(filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, o := range slices.Backward(outputs) {
		if err := os.Rename(filepath.Join(temp, o.Name), filepath.Join(dir, o.Name)); err != nil {
			return err
		}
	}
	return nil
}

// readInput reads a file of a dump, which the command must then not write over.
func readInput(path string) ([]byte, error) {
	inputs.AddPath(path)
	return readFile(path)
}

func writeFiles(dir string, outputs []output) error {
	err := os.Mkdir(dir, 0o777)
	if errors.Is(err, fs.ErrNotExist) {
		err = os.MkdirAll(dir, 0o777)
	}
	for i := 0; i < len(outputs) && err == nil; i++ {
		err = createFile(filepath.Join(dir, outputs[i].Name), outputs[i].data)
	}
	return err
}

// checkOverwrite returns the files in dir that must go, and refuses if an edit
// would be lost with them.
func checkOverwrite(dir string, outputs []output, force bool) (stale []string, err error) {
	var edited []string
	old, err := readManifest(dir)
	if err != nil {
		edited = append(edited, manifestFile)
	}
	var names []string
	written := make(map[string]entry)
	if old != nil {
		for _, e := range old.Files {
			written[e.Name], names = e, append(names, e.Name)
		}
	}
	fresh := make(map[string][]byte)
	for _, o := range outputs[:len(outputs)-1] { // the last is the manifest
		// A kernel's other form goes too: old text would be packed in place of new bytes.
		raw := strings.TrimSuffix(o.Name, textSuffix)
		fresh[o.Name], names = o.data, append(names, raw, raw+textSuffix)
	}
	slices.Sort(names)

	for _, name := range slices.Compact(names) {
		path := filepath.Join(dir, name)
		if info, err := os.Lstat(path); err != nil {
			continue
		} else if info.IsDir() {
			return nil, fmt.Errorf("%s is a directory, where a file must go", path)
		}
		stale = append(stale, name)
		data, err := readFile(path)
		e, wasWritten := written[name]
		next, isWritten := fresh[name]
		if intact := err == nil && (wasWritten && e.matches(data) || isWritten && bytes.Equal(data, next)); !intact {
			if err := inputs.Check(path); err != nil {
				return nil, err
			}
			edited = append(edited, name)
		}
	}
	if len(edited) == 0 || force {
		return stale, nil
	}
	if len(edited) > 3 {
		edited = append(edited[:3], fmt.Sprintf("and %d more", len(edited)-3))
	}
	return nil, advice.Errorf("%s holds edits, or files that sonde did not write (%s); use %v to overwrite them", dir, strings.Join(edited, ", "), advice.Force)
}
