package zecode

import (
	"fmt"
	"slices"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/world"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/internal/fat"
)

// World is Intel GPU code: zebins, and fat binaries of them.
var World = world.World{
	Formats: []world.Format{{Is: isForIntelGPU, Open: openZebin}, {Is: isFatBinary, Open: openFatBinary}},
}

// isForIntelGPU takes in the formats that are not zebins, to refuse them by name.
func isForIntelGPU(data []byte) bool {
	f := zebin.Identify(data)
	return f != zebin.Other && f != zebin.Archive
}

func openZebin(f world.File) (*code.Source, error) {
	s, err := Open(f.Data)
	if zebin.Identify(f.Data) == zebin.SPIRV { // ocloc leaves one beside each zebin
		err = fmt.Errorf("%w; %w", err, world.ErrNotCode)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	return s, nil
}

func isFatBinary(data []byte) bool {
	if zebin.Identify(data) != zebin.Archive {
		return false
	}
	members, _ := zebin.Members(data) // a damaged one is reported as any archive is
	return slices.ContainsFunc(members, func(m zebin.Member) bool { return zebin.Identify(m.Data) == zebin.Zebin })
}

// openFatBinary leaves out the members whose only job is to align the next.
func openFatBinary(f world.File) (*code.Source, error) {
	members, err := fat.Members(f.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	s := &code.Source{}
	for _, m := range members {
		s.Members = append(s.Members, code.Member{Path: m.Path, Open: func() (*code.Source, error) { return f.OpenMember(m.Name, m.Data) }})
	}
	return s, nil
}
