package dump

import (
	"cmp"
	"context"
	"debug/elf"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sonde-tools/sonde/internal/binread"
	"github.com/sonde-tools/sonde/internal/parallel"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/zeinfo"
)

// readAndAssemble reads first what the assembler needs, and the rest while it runs.
func (p *packer) readAndAssemble(ctx context.Context) error {
	var first, rest []*part
	for _, part := range p.parts {
		if part.section.IsKernel() || part.section.Name == zebin.NotesSection {
			first = append(first, part)
		} else {
			rest = append(rest, part)
		}
	}
	entries, err := os.ReadDir(p.dir)
	if err != nil {
		return err
	}
	present := make(map[string]bool, len(entries))
	for _, entry := range entries {
		present[entry.Name()] = true
	}
	if err := parallel.For(len(first), func(i int) error { first[i].read(p.dir, present); return nil }); err != nil {
		return err
	}
	p.accept(first, present)
	err = parallel.Do(func() error {
		for _, part := range rest {
			part.read(p.dir, present)
		}
		return nil
	}, func() error {
		p.packKernels(ctx)
		return nil
	})
	p.accept(rest, present)
	return err
}

// read changes nothing outside the part.
func (p *part) read(dir string, present map[string]bool) {
	file := p.name
	if p.section.IsKernel() && present[file+textSuffix] {
		file += textSuffix
	}
	if p.data, p.err = readInput(filepath.Join(dir, file)); p.err != nil {
		return
	}
	p.file, p.edited = file, file != p.recorded.Name || !p.recorded.matches(p.data)
	if p.section.Type == zebin.SectionZeInfo {
		p.data = decode(p.data)
		p.info, p.infoErr = zeinfo.Parse(binread.View(p.data))
	}
}

// accept reports the files that could not be read, and fills in the sections
// that are plain bytes.
func (p *packer) accept(parts []*part, present map[string]bool) {
	for _, part := range parts {
		switch s := part.section; {
		case errors.Is(part.err, fs.ErrNotExist):
			p.problem(sectionsFile, part.line, "the file %s is missing", cmp.Or(part.recorded.Name, part.name))
		case part.err != nil:
			p.problem(sectionsFile, part.line, "%v", part.err)
		case part.file != part.name && present[part.name]:
			p.warn("both %s and %s exist; the text is used, as ocloc does", part.name, part.file)
		case s.IsKernel() || p.file.EntrySize(s.Type) != 0 || s.Type == zebin.SectionZeInfo:
		case s.Type == elf.SHT_NOBITS || s.Type == elf.SHT_NULL:
			p.sizeZeroSection(part)
		default:
			s.Data = part.data
		}
	}
}

// sizeZeroSection sizes a section such as .bss.global. Its file is empty, unless
// it was filled with zeros to give the size.
func (p *packer) sizeZeroSection(part *part) {
	switch {
	case !isZero(part.data):
		p.problem(part.file, 0, "a section of type %d takes no room in a zebin, so it can hold only zeros", uint32(part.section.Type))
	case len(part.data) > 0:
		part.section.ZeroSize = uint64(len(part.data))
	case part.origin == 0:
		p.warn("ocloc does not dump the size of %s, so it is packed as empty; to give it one, fill the file with that many zero bytes", part.name)
	}
}
