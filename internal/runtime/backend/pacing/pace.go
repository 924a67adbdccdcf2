package pacing

import (
	"sync"
	"time"

	"github.com/weft/weft/internal/ir"
	"github.com/weft/weft/internal/runtime/backend"
	"github.com/weft/weft/tensor"
)

// Work is counted in instructions of one thread. These are worth more or less than one.
const (
	globalAccessWork = 16
	float64Work      = 16    // Most GPUs have one float64 unit for every 16 or 32 others.
	matrixTermWork   = 0.125 // of one multiply-add in a matrix instruction
)

// assumedSpeed returns the work that an adapter is taken to do in a second, until it has been timed.
// It is about half of what the slowest of each kind can: a UHD Graphics 620, a Radeon RX 560.
func assumedSpeed(kind backend.Kind) float64 {
	switch kind {
	case backend.Discrete:
		return 600e9
	case backend.Software:
		return 2e9
	}
	return 100e9
}

// Pace is what is known of the speed of one kernel on one device. It is safe for concurrent use.
type Pace struct {
	groupWork float64 // with one turn for each loop of unknown length
	unbounded bool    // there are such loops
	wave      int     // groups that keep the device busy; 0 if a dispatch cannot be cut

	mutex       sync.Mutex
	seconds     float64 // of one unit of work
	timedGroups int     // the most in a piece that has been timed
}

// NewPace returns the pace of a kernel that has not run yet.
func NewPace(k *ir.Kernel, adapter backend.Adapter) *Pace {
	const threadsToFill = 512 // a multiprocessor; fewer would finish little sooner
	p := &Pace{seconds: 1 / assumedSpeed(adapter.Kind), wave: max(adapter.Caps.Multiprocessors, 1)}
	if adapter.Kind != backend.Software {
		p.wave *= max(threadsToFill/k.GroupThreads(), 1)
	}
	p.groupWork = float64(k.GroupThreads()) * p.workOf(k.Body, max(adapter.Caps.SubgroupSize, 1))
	return p
}

// Uncut returns the pace of a kernel whose code is unknown, and whose dispatches must stay whole.
func Uncut(adapter backend.Adapter) *Pace {
	return &Pace{seconds: 1 / assumedSpeed(adapter.Kind), groupWork: 1, unbounded: true}
}

// workOf returns a thread's work in a block, with both sides of each branch.
func (p *Pace) workOf(b *ir.Block, subgroupSize int) float64 {
	work := 1.0
	for _, in := range b.Instrs {
		work += ownWork(in, subgroupSize)
		turns := p.turnsOf(in)
		for _, inner := range in.Blocks {
			work += turns * p.workOf(inner, subgroupSize)
		}
	}
	return work
}

// turnsOf returns how often an instruction runs its blocks, and notes a loop that does not tell.
func (p *Pace) turnsOf(in *ir.Instr) float64 {
	if in.Op != ir.For && in.Op != ir.While {
		return 1
	}
	if in.Op == ir.For {
		begin, knowsBegin := integerOf(in.Args[0])
		end, knowsEnd := integerOf(in.Args[1])
		step, knowsStep := integerOf(in.Args[2])
		if knowsBegin && knowsEnd && knowsStep {
			return max((end-begin)/step, 1)
		}
	}
	p.unbounded = true
	return 1
}

func integerOf(v *ir.Value) (float64, bool) {
	bits, known := v.Constant()
	return float64(ir.IntOf(v.Type.Elem, bits)), known
}

func ownWork(in *ir.Instr, subgroupSize int) float64 {
	switch {
	case in.Access.Memory != nil && in.Access.Memory.Space == ir.Global:
		return globalAccessWork
	case in.Op == ir.CooperativeProduct:
		a, b := in.Args[0].Type.Matrix, in.Args[1].Type.Matrix
		return matrixTermWork * float64(a.Rows*a.Columns*b.Columns) / float64(subgroupSize)
	case !in.Op.IsLaneWise():
		return 0
	case in.Results[0].Type.Elem == tensor.Float64:
		return float64Work * float64(in.Results[0].Type.Lanes)
	}
	return float64(in.Results[0].Type.Lanes)
}

func (p *Pace) read() (seconds float64, timedGroups int) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.seconds, p.timedGroups
}

// learn takes in the time of a submission that had this share.
func (p *Pace) learn(s share, expected float64, took time.Duration) {
	// A kernel may be this many times slower, beside its estimate, than the others of its submission.
	const unevenness = 8
	ratio := took.Seconds() / expected
	if ratio < 1 {
		ratio = min(ratio*unevenness, 1)
	}
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.seconds = min(s.seconds*ratio, took.Seconds()/s.work)
	p.timedGroups = max(p.timedGroups, s.groups)
}
