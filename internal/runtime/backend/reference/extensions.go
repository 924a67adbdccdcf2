package reference

import (
	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/target/interp"
)

// extensions holds the gated instructions, which the interpreter itself lacks.
var extensions = map[ir.Op]interp.Extension{
	ir.InRange: inRange,
	ir.Ordered: ordered,

	ir.CooperativeZero:      zeroCooperative,
	ir.CooperativeLoad:      moveCooperative,
	ir.CooperativeStore:     moveCooperative,
	ir.CooperativeProduct:   multiplyCooperative,
	ir.CooperativeScale:     scaleCooperative,
	ir.CooperativeFragments: cooperativeFragments,
	ir.CooperativeBarrier:   cooperativeBarrier,

	ir.CopyAsync:         copyAsync,
	ir.CopyCommit:        commitCopies,
	ir.CopyWait:          waitForCopies,
	ir.TensorLoad:        tensorLoad,
	ir.PhaseInit:         phaseStep,
	ir.PhaseArrive:       phaseStep,
	ir.PhaseArriveCopies: phaseStep,
	ir.PhaseWait:         phaseStep,

	ir.LoadFragments: loadFragments,
	ir.WarpMultiply:  warpMultiply,
	ir.PairFMA:       pairFMA,
	ir.SpreadHalf:    spreadHalf,
	ir.PackPair:      packPair,
	ir.GroupMultiply: groupMultiply,
	ir.Uniform:       passThrough,
	ir.GroupFence:    passThrough,
	ir.GroupWait:     passThrough,
	ir.GroupCommit:   passThrough,
	ir.AsyncFence:    passThrough,
	ir.KeepRegisters: passThrough,
	ir.TakeRegisters: passThrough,
}
