package sonde

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/zebin"
	"github.com/sonde-tools/sonde/zebin/zecode"
)

func init() {
	registerFormat(format{is: isForIntelGPU, open: openZebin})
	registerFormat(format{is: isFatBinary, open: openFatBinary})
}

// isForIntelGPU takes in the formats that are not zebins, to refuse them by name.
func isForIntelGPU(data []byte) bool {
	f := zebin.Identify(data)
	return f != zebin.Other && f != zebin.Archive
}

func openZebin(in input) (*code.Source, error) {
	s, err := zecode.Open(in.data)
	if zebin.Identify(in.data) == zebin.SPIRV { // ocloc leaves one beside each zebin
		err = fmt.Errorf("%w; %w", err, errNotCode)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", in.name, err)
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
func openFatBinary(in input) (*code.Source, error) {
	s, err := openArchive(in)
	if err != nil {
		return nil, err
	}
	members, err := zebin.Members(in.data)
	kept := make(map[string]bool)
	for _, m := range members {
		kept[m.Name] = true
	}
	s.Members = slices.DeleteFunc(s.Members, func(m code.Member) bool { return strings.HasPrefix(m.Path, "pad_") && !kept[m.Path] })
	return s, err
}
