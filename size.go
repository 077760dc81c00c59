package sonde

import (
	"github.com/sonde-tools/sonde/size"
)

// Size opens a source as [OpenSource] does, and says where its bytes are.
func Size(name string, options Options, by size.By) (table *size.Table, fromMemory bool, err error) {
	release, err := options.UnpackDebugPackages()
	if err != nil {
		return nil, false, err
	}
	defer release()
	options.listOnly = by == size.Section
	s, err := OpenSource(name, options)
	if err != nil {
		return nil, false, err
	}
	defer s.Close()
	table, err = size.Measure(s, size.Options{By: by, DebugDirs: options.DebugDirs, Debuginfod: options.Debuginfod})
	return table, s.FromMemory, err
}
