package vm

import (
	"os"
	"sync"

	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/process"
)

// files are the assemblies and PDBs that a VM has mapped.
type files struct {
	mu     sync.Mutex
	byName map[string][]*mappedFile
}

type mappedFile struct {
	*mapfile.File
	info os.FileInfo
}

func (fs *files) open(target *process.Target, mapping *process.Mapping) (*mappedFile, error) {
	f, err := target.OpenMapped(mapping)
	if err != nil {
		return nil, err
	}
	return fs.keep(f)
}

// keep maps a file, once however many assemblies are in it, and closes f.
func (fs *files) keep(f *os.File) (*mappedFile, error) {
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	fs.mu.Lock()
	defer fs.mu.Unlock()
	for _, file := range fs.byName[info.Name()] {
		if os.SameFile(file.info, info) && file.info.Size() == info.Size() {
			return file, nil
		}
	}
	mapped, err := mapfile.Map(f)
	if err != nil {
		return nil, err
	}
	if fs.byName == nil {
		fs.byName = map[string][]*mappedFile{}
	}
	file := &mappedFile{mapped, info}
	fs.byName[info.Name()] = append(fs.byName[info.Name()], file)
	return file, nil
}

func (fs *files) close() {
	for _, same := range fs.byName {
		for _, file := range same {
			_ = file.Close()
		}
	}
	fs.byName = nil
}
