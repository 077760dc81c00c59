package main

import (
	"runtime"
	"testing"

	"github.com/sonde-tools/sonde/internal/testbed"
)

func TestDiff(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		testbed.Inapplicable(t, "the scripts expect gcc to make x86-64 ELF files")
	}
	runScripts(t, "diff", nil, nil)
}
