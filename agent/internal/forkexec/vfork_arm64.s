#include "go_asm.h"
#include "textflag.h"

#define SYS_write 64
#define SYS_exit_group 94
#define SYS_clone 220

// CLONE_PARENT_SETTID | CLONE_VFORK | CLONE_VM | SIGCHLD
#define FLAGS 0x104111

// func vfork(calls *call, pid *int32, report int) int
//
// The child runs on the parent's stack, so it must keep all of its state in registers.
TEXT ·vfork(SB), NOSPLIT|NOFRAME, $0-32
	MOVD calls+0(FP), R12
	MOVD report+16(FP), R13
	MOVD $FLAGS, R0
	MOVD $0, R1
	MOVD pid+8(FP), R2
	MOVD $0, R3
	MOVD $0, R4
	MOVD $SYS_clone, R8
	SVC
	CBZ  R0, child
	MOVD R0, ret+24(FP)
	RET

next:
	ADD $call__size, R12

child:
	MOVD call_number(R12), R8
	MOVD call_args+0(R12), R0
	MOVD call_args+8(R12), R1
	MOVD call_args+16(R12), R2
	MOVD call_args+24(R12), R3
	SVC
	CMP  $0, R0
	BGE  next
	MOVD call_mayFail(R12), R1
	CBNZ R1, next

	MOVD R0, (R12)
	MOVD R13, R0
	MOVD R12, R1
	MOVD $8, R2
	MOVD $SYS_write, R8
	SVC

exit:
	MOVD $127, R0
	MOVD $SYS_exit_group, R8
	SVC
	B    exit
