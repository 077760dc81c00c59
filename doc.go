// Package sonde looks inside compiled code, on disk, running or in a core file: native
// ELF, Go, HotSpot, .NET, CPython, Node.js and Intel GPU. It opens any source, and wires
// those worlds to three questions:
//
//   - What is it doing, and why? [Open] a process or a core, and take its [Process.Stack],
//     or take a [Profile]. Package stack has the frames and findings, and package process the memory beneath them.
//   - What holds its memory? [Heap] gives the owners; package heap has the graph.
//   - Did it change? [Diff] two sources, or [OpenSource] one, or ask for its [Size]. Package code has
//     the functions, and package diff the verdicts.
//
// Only tracing and a pause of the whole process write to a target, and they undo it. To stop a
// thread, sonde runs your program again as a helper, so keep side effects out of init functions.
// Nothing here opens a network connection unless [Options] name a server.
package sonde
