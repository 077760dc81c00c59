//go:build !unix

package atomicfile

import "os"

func openDescriptor(string) (*os.File, error) { return nil, nil }
