package sonde

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/sonde-tools/sonde/code"
	"github.com/sonde-tools/sonde/dotnet/ilcode"
)

func init() {
	registerFormat(format{is: isAssemblyOrBundle, open: openAssemblyOrBundle})
}

func isAssemblyOrBundle(data []byte) bool {
	return bytes.HasPrefix(data, []byte("MZ")) || ilcode.IsBundle(data)
}

func openAssemblyOrBundle(in input) (s *code.Source, err error) {
	if ilcode.IsBundle(in.data) {
		s, err = ilcode.OpenBundle(in.data, func(name string, data []byte) (*code.Source, error) {
			if name = in.name + "(" + name + ")"; ilcode.IsBundle(data) { // so that nesting has an end
				return bytesSource(name, "contents", data), nil
			}
			return openMember(input{name: name, data: data, options: in.options})
		})
	} else {
		s, err = ilcode.Open(in.data, in.path)
	}
	switch {
	case errors.Is(err, ilcode.ErrNotAssembly):
		return nil, fmt.Errorf("%s is %w; %w", in.name, err, errNotCode)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", in.name, err)
	}
	return s, nil
}
