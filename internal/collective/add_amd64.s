#include "textflag.h"

#define LANE(ADD, offset) \
	MOVOU offset(SI), X0; \
	MOVOU offset(DX), X1; \
	ADD   X1, X0;         \
	MOVOU X0, offset(DI)

// SUM adds CX blocks of 64 bytes at SI and DX into those at DI. CX is at least 1.
#define SUM(ADD) \
loop:              \
	LANE(ADD, 0);  \
	LANE(ADD, 16); \
	LANE(ADD, 32); \
	LANE(ADD, 48); \
	ADDQ $64, SI;  \
	ADDQ $64, DX;  \
	ADDQ $64, DI;  \
	DECQ CX;       \
	JNZ  loop;     \
	RET

TEXT ·addFloat32(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), DX
	MOVQ blocks+24(FP), CX
	SUM(ADDPS)

TEXT ·addFloat64(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), DX
	MOVQ blocks+24(FP), CX
	SUM(ADDPD)

TEXT ·addInt32(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), DX
	MOVQ blocks+24(FP), CX
	SUM(PADDL)

TEXT ·addInt64(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), DX
	MOVQ blocks+24(FP), CX
	SUM(PADDQ)
