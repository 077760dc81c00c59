// Package isa holds what the instruction sets below it have in common.
package isa

// Flow tells where execution goes after an instruction.
type Flow uint8

// The kinds of flow.
const (
	Next Flow = iota
	Call      // direct
	Jump      // direct
	CondJump
	IndirectCall
	IndirectJump
	Return
	Trap
)

// FallsThrough reports whether the next instruction can follow this one.
func (f Flow) FallsThrough() bool {
	return f != Jump && f != IndirectJump && f != Return && f != Trap
}

// IsCall reports whether the flow is a call, direct or not.
func (f Flow) IsCall() bool { return f == Call || f == IndirectCall }

// IsBranch reports whether the flow is a direct jump, with a condition or not.
func (f Flow) IsBranch() bool { return f == Jump || f == CondJump }
