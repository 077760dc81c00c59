// Package inject changes a stopped Linux process: its memory, its
// threads' registers, and its address space. After every single step the
// process is in a state from which it runs on correctly, because sonde may be
// killed between any two.
package inject
