package sonde

import (
	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/internal/mapfile"
	"github.com/sonde-tools/sonde/native"
)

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
		s, err := native.OpenStripped(in.file())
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
	stripped, err = native.IsStripped(input{name: name, path: name, data: file.Data, options: options}.file())
	return stripped, err == nil
}
