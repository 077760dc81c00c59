package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/sonde-tools/sonde/internal/testbed"
)

// Each script starts with the folders "works" and "broken", and $BUNDLE made of the first.
func TestDotnet(t *testing.T) {
	_, d := testbed.DotnetSDK(t)
	built := t.TempDir()
	works, _ := testbed.BrokenApp(t, built)
	bundle := testbed.Bundle(t, filepath.Join(works, "App.dll"), false, false)
	runScripts(t, "dotnet", nil, func(env *testscript.Env) error {
		env.Setenv("DOTNET_ROOT", d.Root)
		env.Setenv("FRAMEWORK", d.Framework)
		env.Setenv("BUNDLE", bundle)
		return os.CopyFS(env.WorkDir, os.DirFS(built))
	})
}
