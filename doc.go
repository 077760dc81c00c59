// Package sonde looks inside compiled code, on disk, running or in a core
// file, across native ELF, HotSpot, .NET and Intel GPU. It opens any source and
// wires those worlds to two questions:
//
//   - What is it doing? [Open] a process or a core, and take its [Process.Stack].
//     Package stack has the frames, and package process the memory beneath them.
//   - Did it change? [Diff] two sources, or [OpenSource] one. Package code has
//     the functions, and package diff the verdicts.
//
// Reading never writes to a target, and nothing here opens a network
// connection unless [Options] name a server.
package sonde
