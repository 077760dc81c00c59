package dump

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

// A part is a line of sections.txt: a section, and the file that holds it.
type part struct {
	name    string // in the directory
	line    int
	section *zebin.Section
	index   int // in the zebin being made

	origin   int    // the section's index in the zebin that was unpacked, or zero
	recorded entry  // what Unpack wrote for it
	old      []byte // its content then; zeros if the manifest omits it
	omitted  bool

	file   string // name, or name with textSuffix; empty if it could not be read
	data   []byte
	edited bool  // or not known to be as it was unpacked
	err    error // from reading it

	info    *zeinfo.Node // of .ze_info
	infoErr error

	follower follower // of an edited kernel, once it has its new code
	offsets  []int    // of that code's instructions
}

type packer struct {
	Options
	dir      string
	file     *zebin.File
	manifest *manifest // nil for a directory from ocloc

	parts      []*part
	byName     map[string]*part
	byIndex    map[int]*part
	was        tables // as they were unpacked
	oldNames   []string
	newIndexes []int // by old index; zero for a section that was removed

	problems Problems
	warnings []string
}

func (p *packer) problem(file string, line int, format string, args ...any) {
	p.problems = append(p.problems, Problem{filepath.Join(p.dir, file), line, fmt.Sprintf(format, args...)})
}

func (p *packer) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

// Pack returns the zebin or fat binary that dir describes, which [Unpack] or ocloc wrote.
//
// Only kernels whose text was edited are assembled. Relocations, symbols and the
// code offsets in .ze_info move with their instructions; an entry that was
// itself edited is taken as right for the new code. If anything is wrong, or
// cannot be moved, the error is [Problems].
func Pack(ctx context.Context, dir string, options Options) (data []byte, warnings []string, err error) {
	if isFat(dir) {
		return packFat(ctx, dir, options)
	}
	return packZebin(ctx, dir, options)
}

func packZebin(ctx context.Context, dir string, options Options) (data []byte, warnings []string, err error) {
	if info, err := os.Stat(dir); err != nil {
		return nil, nil, err
	} else if !info.IsDir() {
		return nil, nil, advice.Errorf("%s is not a directory; pack takes one that unpack wrote", dir)
	}
	p := &packer{Options: options, dir: dir, byName: make(map[string]*part), byIndex: make(map[int]*part)}
	if class := p.readSections(); p.readOriginal(class) && class != elf.ELFCLASSNONE {
		p.arrange()
		if err := p.readAndAssemble(ctx); err != nil {
			return nil, nil, err
		}
		p.packTables()
		p.packZeInfo()
	}
	if ctx.Err() != nil {
		return nil, nil, ctx.Err()
	}
	if len(p.problems) > 0 {
		slices.SortStableFunc(p.problems, func(a, b Problem) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line)) })
		return nil, nil, p.problems
	}
	data, err = p.file.Bytes()
	return data, p.warnings, err
}

// readSections returns the file's class, or none if there is no list to go by.
func (p *packer) readSections() elf.Class {
	text, err := readInput(filepath.Join(p.dir, sectionsFile))
	rows := splitRows(text)
	if len(rows) == 0 {
		if _, older := os.Stat(filepath.Join(p.dir, "PTM.txt")); older == nil {
			p.problem("PTM.txt", 0, "this is a dump of the older PatchTokens format, not of a zebin: compile with `ocloc compile --format zebin`")
		} else {
			p.problem(sectionsFile, 0, "%v", reason(cmp.Or(err, errors.New("it is empty"))))
		}
		return elf.ELFCLASSNONE
	}
	class := elf.ELFCLASS64
	switch strings.Join(strings.Fields(strings.ToLower(rows[0].fields[0])), " ") {
	case "elftype 32b":
		class = elf.ELFCLASS32
	case "elftype 64b":
	default:
		p.problem(sectionsFile, rows[0].line, `expected "ElfType 64b" or "ElfType 32b"`)
	}
	t, rows := p.openTable(sectionsFile, sectionsHeading, rows[1:])
	for _, r := range rows {
		if !t.complete(r) {
			continue
		}
		name, kind := r.fields[0], elf.SectionType(t.number(r, 1, 32))
		switch {
		case !isFileName(name):
			p.problem(sectionsFile, r.line, "%q is not the name of a file in this directory", name)
		case p.byName[name] != nil:
			p.problem(sectionsFile, r.line, "%s is already listed, on line %d", name, p.byName[name].line)
		default:
			p.byName[name] = &part{name: name, line: r.line, section: &zebin.Section{Name: name, Type: kind}}
			p.parts = append(p.parts, p.byName[name])
		}
	}
	return class
}

// reason leaves out the path, which the caller gives in its own way.
func reason(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the file is missing")
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return cause.Err
	}
	return err
}

// readOriginal starts from the zebin that was unpacked, if that is known, and
// ties the parts to its sections.
func (p *packer) readOriginal(class elf.Class) bool {
	var err error
	p.file = zebin.New(class)
	if p.manifest, err = readManifest(p.dir); p.manifest != nil {
		if p.file, err = p.manifest.original(); err == nil {
			p.was, err = readTables(p.file)
		}
	}
	if err != nil {
		p.problem(manifestFile, 0, "%v", reason(err))
		return false
	}
	p.file.Class, p.oldNames = class, make([]string, len(p.file.Sections))
	if p.manifest == nil {
		return true
	}
	omitted := make(map[[2]uint64]bool)
	for _, r := range p.manifest.Omitted {
		omitted[r] = true
	}
	for _, e := range p.manifest.Files {
		if e.Section == 0 {
			continue
		}
		s, name := p.file.Sections[e.Section], e.Name
		if s.IsKernel() && e.Text {
			name = strings.TrimSuffix(name, textSuffix)
		}
		p.oldNames[e.Section] = name
		// A section whose type was changed is another section.
		if part := p.byName[name]; part != nil && part.section.Type == s.Type && part.origin == 0 {
			part.section, part.origin, part.recorded, part.old = s, e.Section, e, s.Data
			part.omitted = omitted[[2]uint64{s.Offset(), uint64(len(s.Data))}]
		}
	}
	return true
}

// noSection is the Info of a relocation table whose section is gone.
const noSection = math.MaxUint32 - 1

// arrange orders the sections as sections.txt does. Those that it never lists
// keep their index if they can, so that an unchanged list changes nothing.
func (p *packer) arrange() {
	old := p.file.Sections
	p.newIndexes = make([]int, len(old))
	var sections []*zebin.Section
	waiting, symbolTable := p.parts, 0
	takeParts := func(upTo int) {
		for ; len(waiting) > 0 && len(sections) < upTo; waiting = waiting[1:] {
			part := waiting[0]
			part.index, p.byIndex[len(sections)] = len(sections), part
			if part.origin != 0 {
				p.newIndexes[part.origin] = part.index
			}
			if part.section.Type == elf.SHT_SYMTAB {
				symbolTable = part.index
			}
			sections = append(sections, part.section)
		}
	}
	for i, s := range old {
		if p.oldNames[i] != "" {
			continue
		}
		if takeParts(i); i == len(old)-1 {
			takeParts(math.MaxInt)
		}
		p.newIndexes[i], sections = len(sections), append(sections, s)
	}
	takeParts(math.MaxInt)

	p.file.Sections, p.file.NameTable = sections, p.newIndexes[p.file.NameTable]
	for _, s := range old {
		s.Link = uint32(p.newIndex(int(s.Link)))
		if target := int(s.Info); s.IsRelocations() && target != 0 {
			s.Info = cmp.Or(uint32(p.newIndex(target)), noSection)
		}
	}
	for _, part := range p.parts {
		if part.origin == 0 {
			p.describeNew(part, symbolTable)
		}
		if s := part.section; s.IsRelocations() && s.Info == noSection {
			p.problem(sectionsFile, part.line, "the section that %s applies to is not listed", part.name)
		}
	}
}

// newIndex leaves alone a number that is no section's, such as SHN_ABS.
func (p *packer) newIndex(old int) int {
	if old >= 0 && old < len(p.newIndexes) {
		return p.newIndexes[old]
	}
	return old
}

// describeNew gives a section the header that the compiler would.
func (p *packer) describeNew(part *part, symbolTable int) {
	s := part.section
	s.EntrySize = uint64(p.file.EntrySize(s.Type))
	switch {
	case s.Type == elf.SHT_SYMTAB:
		s.Link = uint32(p.file.NameTable)
	case s.IsRelocations():
		s.Link, s.Info = uint32(symbolTable), noSection
		target := strings.TrimPrefix(part.name, relocationPrefix(s.Type))
		// The specification names a kernel's table .rel.KERNEL.
		if found := cmp.Or(p.byName[target], p.byName[".text"+target]); found != nil && found != part {
			s.Info = uint32(found.index)
		}
	case s.IsKernel():
		s.Flags = uint64(elf.SHF_ALLOC | elf.SHF_EXECINSTR)
	case s.Name == ".data.global" || s.Name == ".bss.global":
		s.Flags = uint64(elf.SHF_ALLOC | elf.SHF_WRITE)
	case strings.HasPrefix(s.Name, ".data.") || strings.HasPrefix(s.Name, ".bss."):
		s.Flags = uint64(elf.SHF_ALLOC)
	}
}
