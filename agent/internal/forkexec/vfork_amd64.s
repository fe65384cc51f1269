#include "go_asm.h"
#include "textflag.h"

#define SYS_write 1
#define SYS_clone 56
#define SYS_exit_group 231

// CLONE_PARENT_SETTID | CLONE_VFORK | CLONE_VM | SIGCHLD
#define FLAGS 0x104111

// func vfork(calls *call, pid *int32, report int) int
//
// The child runs on the parent's stack, so it must keep all of its state in registers.
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ calls+0(FP), R12
	MOVQ report+16(FP), R13
	MOVQ $FLAGS, DI
	XORQ SI, SI
	MOVQ pid+8(FP), DX
	XORQ R10, R10
	XORQ R8, R8
	MOVQ $SYS_clone, AX
	SYSCALL
	TESTQ AX, AX
	JZ    child
	MOVQ  AX, ret+24(FP)
	RET

next:
	ADDQ $call__size, R12

child:
	MOVQ call_number(R12), AX
	MOVQ call_args+0(R12), DI
	MOVQ call_args+8(R12), SI
	MOVQ call_args+16(R12), DX
	MOVQ call_args+24(R12), R10
	SYSCALL
	TESTQ AX, AX
	JGE   next
	CMPQ  call_mayFail(R12), $0
	JNE   next

	MOVQ AX, (R12)
	MOVQ R13, DI
	MOVQ R12, SI
	MOVQ $8, DX
	MOVQ $SYS_write, AX
	SYSCALL

exit:
	MOVQ $127, DI
	MOVQ $SYS_exit_group, AX
	SYSCALL
	JMP  exit
