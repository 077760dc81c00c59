package main

import (
	"runtime"
	"testing"
)

func TestDiff(t *testing.T) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("the scripts expect gcc to make x86-64 ELF files")
	}
	runScripts(t, "diff", nil, nil)
}
