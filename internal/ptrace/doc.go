// Package ptrace holds threads still in a way that their program cannot tell.
//
// A ptrace stop acts on a system call as a signal does. calls_linux.go says what
// that does to each call, and the rest of the package follows from it:
//
//   - A thread that sleeps in a call is not woken. If it must not run on, a gate
//     holds it should the call return (gate_linux.go).
//   - A running thread is stopped. If that cuts a call, the thread is made to do
//     the rest of it before it sees any result (finish_linux.go).
//   - The tracer is a helper process, which job control does not reach and which
//     outlives sonde (helper_linux.go). It lets go as soon as sonde is suspended
//     or dead (serve_linux.go). Sonde gives it orders through a Hold (hold_linux.go).
//
// The tracer seizes and never attaches, so no stop signal is sent. It looks at a
// stop without collecting it, so a signal that a thread was about to take stays
// with the thread even if the tracer is killed.
package ptrace
