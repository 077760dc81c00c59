package dotnet_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/sonde-tools/sonde/dotnet"
	"github.com/sonde-tools/sonde/dotnet/metadata"
)

// Follow each reference to a member of another assembly. Run it beside a folder
// that `dotnet publish -o publish` made of a project called App.
func Example() {
	graph, err := dotnet.Dependencies([]string{"publish/App.dll"}, dotnet.Environment{})
	if err != nil {
		log.Fatal(err)
	}
	dirs := []string{"publish"}
	for _, app := range graph.Applications {
		for _, framework := range app.Frameworks {
			if framework.Dir == "" {
				log.Fatalf("%s %s is not installed", framework.Name, framework.Requested)
			}
			dirs = append(dirs, framework.Dir)
		}
	}
	resolver, err := dotnet.NewResolver(dirs, dotnet.Options{})
	if err != nil {
		log.Fatal(err)
	}
	app, err := dotnet.Load("publish/App.dll", dotnet.Options{Symbols: true, Warn: func(err error) { log.Print(err) }})
	if err != nil {
		log.Fatal(err)
	}
	for row := range app.Metadata.Rows(metadata.MemberRef) {
		reference := metadata.MemberRef.Token(row + 1)
		name, _ := app.Metadata.Describe(reference)
		if definition, err := resolver.ResolveToken(app, reference); err != nil {
			fmt.Println(err)
		} else if !definition.RuntimeProvided {
			fmt.Println(name, "is in", definition.Module.Path)
		}
	}
}

func ExampleResolver_Resolve() {
	resolver, err := dotnet.NewResolver([]string{"."}, dotnet.Options{})
	if err != nil {
		log.Fatal(err)
	}
	_, err = resolver.Resolve(dotnet.AssemblyName{Name: "Acme.Core", Version: dotnet.Version{2, 1}})
	if failure, ok := errors.AsType[*dotnet.ResolveError](err); ok {
		fmt.Println(failure.Name, "is in none of", len(failure.Searched), "directories")
	}
	// Output: Acme.Core, Version=2.1.0.0 is in none of 1 directories
}

func ExampleCheck() {
	report, err := dotnet.Check([]string{"publish"}, dotnet.Environment{RID: "linux-arm64"})
	if err != nil {
		log.Fatal(err)
	}
	for _, problem := range report.Problems {
		for _, use := range problem.UsedBy {
			fmt.Printf("%s:%d: %s %s\n", use.File, use.Line, problem.Kind, problem.Reference)
		}
	}
}
