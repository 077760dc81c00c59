package profile_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/sonde-tools/sonde"
	"github.com/sonde-tools/sonde/profile"
)

func Example() {
	p, err := sonde.Profile(context.Background(), "4121", sonde.Options{}, profile.Options{Duration: 5 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range p.Functions() {
		fmt.Printf("%5.1f%% %s\n", 100*float64(f.Self)/float64(p.Samples), f.Name)
	}
}

func ExampleProfile_Functions() {
	main, parse := &profile.Frame{Function: "main"}, &profile.Frame{Function: "parse"}
	p := profile.Profile{Stacks: []profile.Stack{
		{Frames: []*profile.Frame{parse, parse, main}, Count: 7},
		{Frames: []*profile.Frame{main}, Count: 3},
	}}
	for _, f := range p.Functions() {
		fmt.Println(f.Name, f.Self, f.Total)
	}
	// Output:
	// parse 7 7
	// main 3 10
}
