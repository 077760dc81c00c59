package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/sonde-tools/sonde/internal/testbed"
	"github.com/sonde-tools/sonde/native"
	"github.com/sonde-tools/sonde/process"
	"github.com/sonde-tools/sonde/stack"
)

func init() {
	register("node", func(b *bench) {
		for _, version := range []string{"system", "26"} {
			b.part(func(b *bench) { nodeStacks(b, testbed.Node(b, version)) })
		}
		b.part(nodeProfile)
	})
}

func nodeStacks(b *bench, node string) {
	workers := strings.TrimSuffix(strings.Repeat("descend,", 8), ",")
	p := testbed.Start(b, node, testbed.Workload(b, "node", "target.js"), workers, "30").Settle()
	job := fmt.Sprintf("stack, Node.js %s, 8 workers", strings.TrimSpace(testbed.Run(b, node, "-p", "process.versions.node")))
	b.compare(job, b.stacks(p.Arg(), false), runner{name: "eu-stack (no JavaScript names)", argv: []string{"eu-stack", "-p", p.Arg()}, goal: 2})

	// JavaScript's names are to cost no more than half as much again.
	both, nativeOnly := b.measure(runner{call: b.stacks(p.Arg(), false).call}), b.measure(runner{call: func() error { return nativeDump(p.PID) }})
	b.row(job+", in the library", both, "its native frames alone", result{wall: nativeOnly.library}, 0.67)
}

func nativeDump(pid int) error {
	live, err := process.OpenLive(pid)
	if err != nil {
		return err
	}
	defer live.Close()
	runtime := native.New(live.Target, native.Options{})
	defer runtime.Close()
	return failure(stack.NewWalker(live.Target, runtime).Dump(0))
}

func nodeProfile(b *bench) {
	target := testbed.Start(b, testbed.Node(b, "system"), testbed.Workload(b, "node", "stalls.js"))
	time.Sleep(sampled) // for its loop to be compiled
	benchSlowdown(b, "Node.js", target)
}
