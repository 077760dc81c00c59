package sonde

import (
	"errors"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/elf"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/native/elfcode"
)

func init() { registerFormat(format{is: elf.Is, open: openELF, fallback: true}) }

func elfOptions(path string, options *Options) elfcode.Options {
	return elfcode.Options{Path: path, DebugDirs: options.DebugDirs, Debuginfod: options.Debuginfod, ListOnly: options.listOnly}
}

func openELF(in input) (*code.Source, error) {
	s, err := elfcode.Open(in.name, in.data, elfOptions(in.path, in.options))
	if in.isMember && errors.Is(err, elfcode.ErrDebugFile) {
		return &code.Source{Skipped: []code.Skip{{Reason: elfcode.ErrDebugFile.Error(), Harmless: true}}}, nil
	}
	return s, err
}

// openBeside opens a source that is to be compared with another. If only the
// other is a stripped ELF file, this one is read without its symbols too, since
// they would cut its data at other places.
func openBeside(name, other string, options Options) (*code.Source, error) {
	stripped, isELF := isStrippedELF(other, &options)
	if stripped {
		stripped, isELF = isStrippedELF(name, &options)
		stripped = isELF && !stripped
	}
	if !stripped || !isELF {
		return OpenSource(name, options)
	}
	return openFile(name, &options, func(in input) (*code.Source, error) {
		how := elfOptions(in.path, in.options)
		how.Stripped = true
		s, err := elfcode.Open(in.name, in.data, how)
		if err == nil {
			s.Warnings = append(s.Warnings, other+" is stripped and its debug file was not found, so the symbols of "+name+" are not used either")
		}
		return s, err
	})
}

// isStrippedELF leaves any fault for OpenSource to report.
func isStrippedELF(name string, options *Options) (stripped, isELF bool) {
	if _, isProcess, err := ParsePID(name); isProcess || err != nil {
		return false, false
	}
	file, err := mapfile.Open(name)
	if err != nil {
		return false, false
	}
	defer file.Close()
	stripped, err = elfcode.IsStripped(file.Data, elfOptions(name, options))
	return stripped, err == nil
}
