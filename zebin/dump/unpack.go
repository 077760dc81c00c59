package dump

import (
	"bytes"
	"cmp"
	"context"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/internal/advice"
	"github.com/sonde-tools/sonde/internal/atomicfile"
	"github.com/sonde-tools/sonde/internal/isa/iga"
	"github.com/sonde-tools/sonde/zebin"
)

// An output is a file to be written.
type output struct {
	entry
	data []byte
}

// Unpack writes the zebin in data to dir, which it makes if need be. A fat binary
// gets a folder there for each of its zebins.
//
// A kernel becomes text only if that text assembles back to its bytes. Any other
// is written raw, with a warning that says why.
func Unpack(ctx context.Context, data []byte, dir string, options Options) (warnings []string, err error) {
	if zebin.Identify(data) == zebin.Archive {
		return unpackFat(ctx, data, dir, options)
	}
	if len(data) > maxSize/2 {
		return nil, errors.New("the zebin is over the limit of 512 MiB")
	}
	f, err := zebin.Parse(data)
	if err != nil {
		return nil, err
	}
	t, err := readTables(f)
	if err != nil {
		return nil, err
	}
	device := f.Device(options.Device)
	warnings = deviceWarning(device, options.Device)
	m := manifest{Version: manifestVersion, Device: device.Name, Starts: startsOf(f)}
	var texts map[int][]byte
	if !options.Raw {
		var reasons []string
		if texts, reasons, err = disassemble(ctx, f, device, options.Assembler); err != nil {
			return nil, err
		}
		warnings = append(warnings, reasons...)
		markAll(f, t, m.Starts, texts)
	}

	outputs := m.addFiles(f, t, texts)
	slices.SortFunc(m.Omitted, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
	var at uint64
	m.Rest = make([]byte, 0, len(data)/2)
	for _, r := range m.Omitted {
		m.Rest, at = append(m.Rest, data[at:r[0]]...), r[0]+r[1]
	}
	m.Rest = append(m.Rest, data[at:]...)
	encoded, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	outputs = append(outputs, output{entry{Name: manifestFile}, append(encoded, '\n')})
	return warnings, atomicfile.Step(func() error { return writeDirectory(dir, outputs, options.Force) })
}

// addFiles returns the files of ocloc's format, sections.txt first, and records them.
func (m *manifest) addFiles(f *zebin.File, t tables, texts map[int][]byte) (outputs []output) {
	add := func(name string, section int, isText bool, data []byte) {
		e := entry{Name: name, Section: section, Text: isText, SHA256: hash(data, isText)}
		m.Files, outputs = append(m.Files, e), append(outputs, output{e, data})
	}
	names := fileNames(f)
	add(sectionsFile, 0, true, formatSections(f, names))
	for i, s := range f.Sections {
		switch {
		case names[i] == "":
		case texts[i] != nil:
			add(names[i]+textSuffix, i, true, texts[i])
		case s.Type == elf.SHT_SYMTAB:
			add(names[i], i, true, formatSymbols(t.symbols[i], names))
		case s.IsRelocations():
			add(names[i], i, true, formatRelocations(s, t.relocations[i]))
		default:
			isText := s.Type == zebin.SectionZeInfo
			add(names[i], i, isText, s.Data)
			// Pack needs a kernel's old bytes to follow an edit of them, and of a
			// text it recovers only the canonical form.
			if !s.IsKernel() && len(s.Data) > 0 && (!isText || hash(s.Data, false) == m.Files[len(m.Files)-1].SHA256) {
				m.Omitted = append(m.Omitted, [2]uint64{s.Offset(), uint64(len(s.Data))})
			}
		}
	}
	return outputs
}

func deviceWarning(used, given zebin.Device) []string {
	if given.Name == "" || given.Platform == used.Platform {
		return nil
	}
	return []string{fmt.Sprintf("the file's notes say %s, so the device %s is not used", used.Name, given.Name)}
}

// tables holds the symbols and relocations of a file, by the index of their section.
type tables struct {
	symbols     map[int][]zebin.Symbol
	relocations map[int][]zebin.Relocation
}

func readTables(f *zebin.File) (t tables, err error) {
	t = tables{make(map[int][]zebin.Symbol), make(map[int][]zebin.Relocation)}
	for i, s := range f.Sections {
		switch {
		case !isListed(f, i):
		case s.Type == elf.SHT_SYMTAB && len(t.symbols) > 0:
			err = advice.Damagedf("damaged zebin: it has two symbol tables")
		case s.Type == elf.SHT_SYMTAB:
			t.symbols[i], err = f.Symbols(s)
		case s.IsRelocations():
			t.relocations[i], err = f.Relocations(s)
		}
		if err != nil {
			return t, err
		}
	}
	return t, nil
}

// disassemble returns the faithful texts by section, and why the other kernels
// have none.
func disassemble(ctx context.Context, f *zebin.File, device zebin.Device, assembler string) (map[int][]byte, []string, error) {
	var sections []int
	var kernels [][]byte
	for i, s := range f.Sections {
		if isListed(f, i) && s.IsKernel() && len(s.Data) > 0 {
			sections, kernels = append(sections, i), append(kernels, s.Data)
		}
	}
	const allRaw = "kernels are written raw: "
	tool, err := iga.Find(assembler)
	switch {
	case err != nil && assembler != "":
		return nil, nil, err
	case len(kernels) == 0:
		return nil, nil, nil
	case err != nil:
		return nil, []string{allRaw + err.Error()}, nil
	case device.Platform == "":
		return nil, []string{allRaw + errNoDevice().Error()}, nil
	}

	texts := make(map[int][]byte)
	var reasons []string
	results := faithfulTexts(ctx, tool, device.Platform, kernels)
	for k, r := range results {
		if r.Err != nil {
			reasons = append(reasons, fmt.Sprintf("%s is written raw: %v", f.Sections[sections[k]].Name, r.Err))
		} else {
			texts[sections[k]] = r.Output
		}
	}
	first := results[0].Err
	if len(texts) == 0 && !slices.ContainsFunc(results, func(r iga.Result) bool { return r.Err.Error() != first.Error() }) {
		reasons = []string{allRaw + first.Error()}
	}
	return texts, reasons, ctx.Err()
}

func faithfulTexts(ctx context.Context, tool iga.Tool, platform string, kernels [][]byte) []iga.Result {
	count := func(text []byte) int { return scanText(text).instructions }
	results, assembled := tool.RoundTrip(ctx, platform, kernels, count)
	for k, back := range assembled {
		switch padding, same := bytes.CutPrefix(kernels[k], back.Output); {
		case results[k].Err != nil:
		case back.Err != nil:
			results[k].Err = fmt.Errorf("iga64 cannot assemble its own text (%w)", back.Err)
		case !same || !isZero(padding) || count(results[k].Output) != len(iga.Offsets(back.Output))-1:
			results[k].Err = errors.New("the text from iga64 assembles to other bytes")
		}
	}
	return results
}

func errNoDevice() error {
	return advice.Errorf("the file names no device that sonde knows; give one with %v", advice.Device)
}

func isZero(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }
