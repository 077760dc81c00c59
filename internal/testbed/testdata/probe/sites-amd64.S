// Functions whose entries and exits are hard to patch. Each takes a number and
// returns one. They follow each other with no padding, unless they ask for it.
#define BEGIN(name) .globl name; .type name, @function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name
#define PUSH(reg) push reg; .cfi_adjust_cfa_offset 8; .cfi_rel_offset reg, 0
#define POP(reg) pop reg; .cfi_adjust_cfa_offset -8; .cfi_restore reg

	.data
seven:	.quad 7
to_leaf: .quad leaf

	.text
	.p2align 12
BEGIN(leaf)
	lea 1(%rdi,%rdi,2), %rax
	ret
END(leaf)

BEGIN(site_rip)
	endbr64
	cmpq $7, seven(%rip)  // an immediate after the displacement
	cmove seven(%rip), %rax
	add %rdi, %rax
	ret
END(site_rip)

BEGIN(site_branch)
	test $1, %dil
	jz 1f
	lea 100(%rdi), %rax
	add $5, %rax
	ret
1:	mov %edi, %eax  // too short, and followed by another function
	ret
END(site_branch)

BEGIN(site_call)
	PUSH(%rbx)
	call leaf
	add $9, %rax
	POP(%rbx)
	ret
END(site_call)

BEGIN(site_call_memory)
	PUSH(%rbx)
	call *to_leaf(%rip)
	add $11, %rax
	POP(%rbx)
	ret
END(site_call_memory)

// Two bytes lie between a return address and the next function.
BEGIN(site_hop)
	PUSH(%rbp)
	mov %rsp, %rbp
	add $0x1234, %rdi
	call leaf
	POP(%rbp)
	ret
END(site_hop)

BEGIN(site_tail)
	add $2, %rdi
	test $2, %dil
	jnz leaf
	jmp *to_leaf(%rip)
END(site_tail)

// Its loop starts at its first instruction, which must not count as a call.
BEGIN(site_loop)
1:	shr $1, %rdi
	lea 3(%rdi), %rax
	add $0, %rdi
	nopl 0(%rax,%rax)
	nopl 0(%rax,%rax)
	jnz 1b
	ret
END(site_loop)

BEGIN(site_jrcxz)
	mov %edi, %ecx
	jrcxz 2f
	mov %edi, %eax
1:	add $3, %rax
	loop 1b
	ret
2:	mov $77, %eax
	ret
END(site_jrcxz)

// The last case is the return itself, which the one before falls into.
BEGIN(site_switch)
	mov %edi, %eax
	and $3, %edi
	lea cases(%rip), %rdx
	movslq (%rdx,%rdi,4), %rcx
	add %rdx, %rcx
	jmp *%rcx
1:	add $1000, %rax
2:	add $2000, %rax
3:	add $4000, %rax
4:	ret
END(site_switch)
	.p2align 4
	.skip 16, 0xcc
	.section .rodata
	.p2align 2
cases:	.long 1b - cases, 2b - cases, 3b - cases, 4b - cases
	.text

// Its data looks like returns.
BEGIN(site_data)
	mov 1f(%rip), %rax
	add %rdi, %rax
	add $1, %rax
	ret
1:	.quad 0xc3c3c3c3c3c3c3c3
END(site_data)

// Its exit is in the next page from the branch that leads there.
	.p2align 12
	.skip 4096 - 20, 0xcc
BEGIN(site_pages)
	lea 0x100(%rdi), %rax
	add $1, %rax
	test $1, %dil
	jz 1f
	add $0x4321, %rax
	add $1, %rax
1:	ret
END(site_pages)

BEGIN(too_short)
	mov %edi, %eax
	ret
END(too_short)

BEGIN(jumped_into)
	xor %eax, %eax
inside:	add %rdi, %rax
	add $13, %rax
	ret
END(jumped_into)

BEGIN(jumps_in)
	mov $1, %eax
	jmp inside
END(jumps_in)

BEGIN(untimed)
	PUSH(%rbp)
	mov %rsp, %rbp
	call leaf
	POP(%rbp)
	ret
END(untimed)

// keeps does nothing, through an entry and an exit.
BEGIN(keeps)
	.rept 6
	nopl 0(%rax,%rax,1)
	.endr
	ret
END(keeps)

// state_survives(flags) fills the registers and keeps's red zone, calls it, and returns 1 if nothing changed.
#define EACH .irp r, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
BEGIN(state_survives)
	.irp r, rbx, rbp, r12, r13, r14, r15, rdi
	PUSH(%\r)
	.endr
	push %rdi; .cfi_adjust_cfa_offset 8
	popfq; .cfi_adjust_cfa_offset -8
	n = 0
	.rept 15  // a signal may use the word below these, until the call has moved SP
	movq $0x5a00 + n, -16 - 8 * n(%rsp)
	n = n + 1
	.endr
	n = 0
	EACH
	movabs $0x1122334455667700 + n, %\r
	n = n + 1
	.endr
	call keeps
	pushfq; .cfi_adjust_cfa_offset 8
	n = 0
	EACH
	xor values + 8 * n(%rip), %\r
	or %\r, %rax
	n = n + 1
	.endr
	pop %rcx; .cfi_adjust_cfa_offset -8
	cld
	xor (%rsp), %rcx
	and $0xcd5, %ecx
	or %rcx, %rax
	n = 0
	.rept 15
	mov -16 - 8 * n(%rsp), %rcx
	xor $0x5a00 + n, %rcx
	or %rcx, %rax
	n = n + 1
	.endr
	sete %al
	movzbl %al, %eax
	.irp r, rdi, r15, r14, r13, r12, rbp, rbx
	POP(%\r)
	.endr
	ret
END(state_survives)

	.section .rodata
values:	n = 0
	.rept 15
	.quad 0x1122334455667700 + n
	n = n + 1
	.endr

	.section .note.GNU-stack, "", @progbits
