package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/internal/testbed"
)

func init() { register("dotnet", benchDotnet) }

func benchDotnet(b *bench) {
	sdk, d := testbed.DotnetSDK(b)
	oracle := testbed.CecilOracle(b)
	reader := d.Program(b, filepath.Join(b.TempDir(), "SrmFloor.dll"), testbed.Workload(b, "dotnet", "SrmFloor.cs"))
	cecil := func(name string, goal float64, args ...string) runner {
		return runner{name: name, argv: d.Command(oracle, args...).Args, goal: goal}
	}
	app, _ := testbed.BrokenApp(b, b.TempDir())
	for _, c := range []struct {
		name, path, assembly string
		exit, cecilExit      int // Cecil reports the forwarders that nothing uses too
	}{
		{"a small application", app, "Lib", 0, 0},
		{"the framework", d.Framework, "System.Private.CoreLib", 0, 1},
		{"the SDK", sdk, "Microsoft.Build", 1, 1},
	} {
		paths, environment := []string{c.path}, dotnet.Environment{DotnetRoot: d.Root}
		check := b.self("dotnet", "check", c.path, "--dotnet-root", d.Root).and(func() error { return failure(dotnet.Check(paths, environment)) })
		resolving := cecil("Cecil", 10, "check", c.path, "--search", d.Framework)
		check.exit, resolving.exit = c.exit, c.cecilExit
		reading := runner{name: "System.Reflection.Metadata, only reading", argv: d.Command(reader, c.path).Args, goal: 1.5}
		b.compare("dotnet check, "+c.name, check, resolving, reading)
		reading.goal = 2
		b.compare("dotnet deps, "+c.name, b.self("dotnet", "deps", c.path, "--dotnet-root", d.Root).and(func() error { return failure(dotnet.Dependencies(paths, environment)) }), reading)
		b.compare("dotnet resolve, in "+c.name, b.self("dotnet", "resolve", c.assembly, "--search", c.path).and(func() error {
			resolver, err := dotnet.NewResolver(paths, dotnet.Options{})
			if err != nil {
				return err
			}
			return failure(resolver.Resolve(dotnet.AssemblyName{Name: c.assembly}))
		}))
		b.compare("`dotnet.Load`, "+c.assembly, runner{call: func() error { return failure(dotnet.Load(filepath.Join(c.path, c.assembly+".dll"), dotnet.Options{})) }})
	}

	for _, methods := range []int{10, 5000, 50000} {
		var source strings.Builder
		for i := range methods {
			fmt.Fprintf(&source, "partial class C%d { static int M%d(int n) { return n * %[2]d; } }\n", i/100, i)
		}
		library := d.Library(b, filepath.Join(b.TempDir(), "Lines.dll"), testbed.Write(b, b.TempDir(), "Lines.cs", source.String()))
		line := b.self("dotnet", "line", library, "0x06000005", "0").and(func() error { return failure(dotnet.Line(library, "", 0x06000005, 0)) })
		b.compare(fmt.Sprintf("dotnet line, %d methods", methods), line, cecil("Cecil, listing the lines", 10, "lines", library))
	}

	older := testbed.NeedDotnet(b, d.Major-1)
	both := shell("Cecil, only checking both", 1, `"$1" "$2" check "$3"; "$1" "$2" check "$4"`, d.Command(oracle).Args[0], oracle, older.Framework, d.Framework)
	job := fmt.Sprintf("diff --stat, the .NET %d and %d frameworks", older.Major, d.Major)
	b.compare(job, b.diff(older.Framework, d.Framework, "--stat").answersNo(), both.answersNo())
}
