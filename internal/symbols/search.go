package symbols

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/debuginfod"
	"github.com/sonde-tools/sonde/internal/format/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
)

const systemDebugDir = "/usr/lib/debug"

// A Search says where to look for debug files. Tables share one.
type Search struct {
	// Open opens a path in the target's root. If nil, the target's root is ours.
	Open func(path string) (*os.File, error)
	// Dirs are directories on our side.
	Dirs []string
	// Debuginfod holds the URLs of servers. If empty, the network is not used.
	Debuginfod []string
	// NoDWARF takes only the symbols from them, and from the modules.
	NoDWARF bool
	// CacheDir, if set, is where the indexes of large files are kept from run to run.
	CacheDir string

	serversOnce sync.Once
	servers     *debuginfod.Client
}

// A place is a path on our side or in the target's root. A path that the target
// supplied is never followed on our side, except for its last element.
type place struct {
	path     string
	inTarget bool
}

func inTarget(elem ...string) place { return place{path.Join(elem...), true} }

// ours returns a path under dir, which the elements cannot climb out of.
func ours(dir string, elem ...string) place {
	return place{path: filepath.Join(dir, filepath.Clean("/"+path.Join(elem...)))}
}

// beside resolves a name against the directory of p.
func (p place) beside(name string) place {
	if path.IsAbs(name) {
		return place{name, p.inTarget}
	}
	if resolved, err := filepath.EvalSymlinks(p.path); err == nil && !p.inTarget {
		p.path = resolved // .build-id holds links to the files
	}
	return place{path.Join(path.Dir(filepath.ToSlash(p.path)), name), p.inTarget}
}

type foundFile struct {
	*elf.File
	place place
}

// open returns the ELF file at p, or nil. Only its absence is not worth a warning.
func (t *Table) open(p place) *elf.File {
	open := mapfile.OpenRegular
	if p.inTarget && t.search.Open != nil {
		open = t.search.Open
	}
	handle, err := mapfile.Regular(open(p.path))
	if err != nil {
		if errors.Is(err, fs.ErrPermission) {
			t.warnf("cannot look for a debug file: %v", err)
		}
		return nil
	}
	defer handle.Close()
	file, err := elf.Map(p.path, handle)
	if err != nil {
		t.warnf("a debug file is not used: %v", err)
	}
	return file
}

// keep has Close close the file.
func (t *Table) keep(file *elf.File) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.opened = append(t.opened, file)
}

// first returns the first file at those places that accept takes.
func (t *Table) first(places []place, accept func(*elf.File) bool) foundFile {
	for _, p := range places {
		file := t.open(p)
		if file != nil && accept(file) {
			t.keep(file)
			return foundFile{file, p}
		}
		file.Close()
	}
	return foundFile{}
}

func (t *Table) placesByID(id []byte) (places []place) {
	if len(id) < 2 {
		return nil
	}
	name := path.Join(".build-id", hex.EncodeToString(id[:1]), hex.EncodeToString(id[1:])+".debug")
	for _, dir := range t.search.Dirs {
		places = append(places, ours(dir, name))
	}
	return append(places, inTarget(systemDebugDir, name), ours(systemDebugDir, name))
}

// placesByLink returns where gdb looks for the file that .gnu_debuglink names.
func (t *Table) placesByLink(name string) (places []place) {
	name, home := path.Base(name), path.Dir(t.path)
	for _, dir := range t.search.Dirs {
		places = append(places, ours(dir, name), ours(dir, home, name))
	}
	return append(places, inTarget(home, name), inTarget(home, ".debug", name),
		inTarget(systemDebugDir, home, name), ours(systemDebugDir, home, name))
}

// findDebugFile looks for the module's separate debug file, unless it needs none.
func (t *Table) findDebugFile() foundFile {
	if t.file != nil && hasDWARF(t.file) {
		return foundFile{}
	}
	places := t.placesByID(t.buildID)
	link, checksum := t.debugLink()
	if link != "" {
		places = append(places, t.placesByLink(link)...)
	}
	if len(t.buildID) > 0 {
		for _, dir := range t.search.Dirs {
			places = append(places, ours(dir, path.Base(t.path)+".debug"), ours(dir, path.Base(t.path)))
		}
	}
	accept := func(file *elf.File) bool {
		if t.file != nil && !hasDWARF(file) && (!hasSymbols(file) || hasSymbols(t.file)) {
			return false // it adds nothing, and may be the module itself
		}
		id := file.BuildID()
		switch {
		case len(id) > 0 && len(t.buildID) > 0 || link == "":
			return t.checkID(file, id, t.buildID)
		case crc32.ChecksumIEEE(file.Data) != checksum:
			t.warnf("%s is not used: it is from another build (its checksum is not the one in .gnu_debuglink)", file.Name)
			return false
		}
		return true
	}
	if found := t.first(slices.Compact(places), accept); found.File != nil {
		return found
	}
	return t.download(t.buildID)
}

// download returns a debug file from debuginfod's cache or servers.
func (t *Table) download(id []byte) foundFile {
	s := t.search
	s.serversOnce.Do(func() { s.servers = debuginfod.New(s.Debuginfod) })
	cached, ok := s.servers.Find(t.ctx, debuginfod.DebugInfo, id, func(problem error) { t.warnf("%v", problem) })
	if !ok {
		return foundFile{}
	}
	found := t.first([]place{{path: cached}}, func(*elf.File) bool { return true })
	// What the file says of other files is no more ours than the target is.
	return foundFile{found.File, inTarget(t.path)}
}

func (t *Table) checkID(file *elf.File, got, want []byte) bool {
	if len(want) == 0 || !bytes.Equal(got, want) {
		t.warnf("%s is not used: it is from another build (its build ID is %q, not %q)", file.Name, hex.EncodeToString(got), hex.EncodeToString(want))
		return false
	}
	return true
}

func (t *Table) debugLink() (name string, checksum uint32) {
	if t.file == nil {
		return "", 0
	}
	r := readSection(t.file, ".gnu_debuglink")
	name = r.CString()
	r.Align(4)
	if checksum = r.U32(); r.Err() != nil {
		return "", 0
	}
	return name, checksum
}

// readSection returns a reader over a section, which is empty if there is none.
func readSection(file *elf.File, name string) binread.Reader {
	if section := file.Section(name); section != nil {
		return binread.New(name, section.Data)
	}
	return binread.New(name, nil)
}

func hasDWARF(file *elf.File) bool {
	return slices.ContainsFunc(file.Sections, func(s elf.Section) bool {
		return (s.Name == ".debug_info" || s.Name == ".zdebug_info") && len(s.Data) > 0
	})
}

func hasSymbols(file *elf.File) bool {
	entries := file.Symbols()
	return hasLocalFunctions(&entries)
}
