package sonde

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/format/container"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

// UnpackDebugPackages puts a temporary directory in the place of those DebugDirs that are packages of debug files, such as
// a .deb. Call release once all that was opened with these options is closed. Only [TraceCommand] needs this:
// other functions do it themselves, each time that they are called.
func (o *Options) UnpackDebugPackages() (release func(), err error) {
	var temporary string
	release = func() {}
	o.DebugDirs = slices.Clone(o.DebugDirs)
	for i, name := range o.DebugDirs {
		info, err := os.Stat(name)
		if err == nil && info.IsDir() {
			continue
		}
		if err == nil && temporary == "" {
			temporary, release = atomicfile.Stage(filepath.Join(os.TempDir(), "debug"))
			err = atomicfile.Step(func() error { return os.Mkdir(temporary, 0o700) })
		}
		if err == nil {
			err = mapfile.Guard(func() error { return unpackDebugFiles(name, temporary) })
		}
		if err != nil {
			release()
			return nil, advice.Errorf("%v: %s is not a directory or a package of debug files: %w", advice.DebugDirs, name, err)
		}
		o.DebugDirs[i] = temporary
	}
	return release, nil
}

// unpackDebugFiles names each file by its own build ID, and so by nothing that the package says.
func unpackDebugFiles(name, dir string) error {
	file, err := mapfile.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	data, allowance := file.Data, container.NewAllowance(len(file.Data))
	blob, err := container.Unpack(data, allowance)
	if blob != nil {
		defer blob.Close()
		data = blob.Data
	}
	if err != nil {
		return err
	}
	if !container.Is(data) {
		return errors.New("it is another kind of file")
	}
	p, err := container.Open(data, allowance)
	if err != nil {
		return err
	}
	defer p.Close()
	for i := range p.Files {
		content, err := p.Files[i].Content()
		if err != nil {
			return fmt.Errorf("%s: %w", p.Files[i].Path, err)
		}
		if err := errors.Join(saveByBuildID(content.Data, dir), content.Close()); err != nil {
			return err
		}
	}
	return nil
}

func saveByBuildID(data []byte, dir string) error {
	f, err := elf.Parse("", data)
	if err != nil || len(f.BuildID()) < 2 || len(f.BuildID()) > 64 {
		return nil // a package has other files too
	}
	folder := filepath.Join(dir, ".build-id", fmt.Sprintf("%x", f.BuildID()[:1]))
	return atomicfile.Step(func() error {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(folder, fmt.Sprintf("%x.debug", f.BuildID()[1:])), data, 0o600)
	})
}
