// Package pacing cuts a recording's work into short submissions, and runs them. Windows and Linux reset
// a GPU that one submission holds for two seconds, and a run can be cancelled only between two.
//
// A submission's time is estimated from its kernels' instructions, at a speed that starts low and
// follows the times measured. A long dispatch is cut into boxes of groups. One group cannot be cut.
package pacing

import (
	"context"
	"time"

	"github.com/weft/weft/internal/runtime/backend"
)

// Target is the time that a submission aims at. It leaves room for estimates that are far too low.
const Target = 50 * time.Millisecond

const (
	// growth limits how many times more groups a kernel of unknown work gets than it has been timed with.
	growth = 4
	// A copy is cut as if each copyBytes were a group.
	copyBytes = 1 << 20
	// copyWork is that of one byte. It puts a copy at 3 GB/s on an integrated GPU.
	copyWork = 32
)

// Piece is a part of a command. For a dispatch it is a box of groups. For a copy, axis 0 counts bytes.
type Piece struct {
	Command      int // its index in the recording
	First, Count [3]int
}

// Pacer cuts the runs of one recording.
type Pacer struct {
	tasks []task // of each command
	// isShort says that the last run took no longer than a submission may.
	isShort bool
	now     func() time.Time
}

// task is a command as work.
type task struct {
	pace      *Pace // nil if it takes no time
	grid      [3]int
	groupWork float64
	isGuess   bool // its loops may turn any number of times
	bytes     int  // of a copy
}

func (t task) groups() int { return t.grid[0] * t.grid[1] * t.grid[2] }

// New returns the pacer of a recording. paceOf gives the pace that the back end keeps with a kernel.
func New(adapter backend.Adapter, commands []backend.Command, paceOf func(backend.Kernel) *Pace) *Pacer {
	p := &Pacer{tasks: make([]task, len(commands)), now: time.Now}
	copies := &Pace{seconds: 1 / assumedSpeed(adapter.Kind), wave: 1}
	for i, command := range commands {
		switch c := command.(type) {
		case backend.Dispatch:
			if min(c.Groups[0], c.Groups[1], c.Groups[2]) > 0 {
				p.tasks[i] = dispatchTask(c, paceOf(c.Kernel))
			}
		case backend.Copy:
			if bytes := c.From.Size; bytes > 0 {
				grid := [3]int{(bytes + copyBytes - 1) / copyBytes, 1, 1}
				p.tasks[i] = task{pace: copies, grid: grid, groupWork: copyWork * float64(min(bytes, copyBytes)), bytes: bytes}
			}
		}
	}
	return p
}

func dispatchTask(c backend.Dispatch, pace *Pace) task {
	t := task{pace: pace, grid: c.Groups, groupWork: pace.groupWork}
	if pace.unbounded {
		t.groupWork += float64(c.ItemCost)
		t.isGuess = c.ItemCost == 0
	}
	return t
}

// run does one run. whole submits all the commands, and part submits some pieces of them, in order.
// Each waits for what it has submitted. A command that takes no time is one piece with no count.
func (p *Pacer) run(ctx context.Context, whole func() error, part func([]Piece) error) error {
	start := p.now()
	if p.isShort {
		err := whole()
		// A run near the limit should not be cut every other time.
		if took := p.now().Sub(start); err == nil && took > 2*Target {
			p.isShort = false
			p.everything().learn(took)
		}
		return err
	}
	for at := (position{}); at.command < len(p.tasks); {
		if err := ctx.Err(); err != nil {
			return err
		}
		isFirst := at == position{}
		s := p.next(&at)
		submit := func() error { return part(s.pieces) }
		if isFirst && at.command == len(p.tasks) {
			submit = whole
		}
		submitted := p.now()
		if err := submit(); err != nil {
			return err
		}
		s.learn(p.now().Sub(submitted))
	}
	p.isShort = p.now().Sub(start) <= Target
	return nil
}

// position is a place in a run: before a group of a command, counted along the rows of its grid.
type position struct{ command, group int }

// submission is some pieces, and what they should take.
type submission struct {
	pieces   []Piece
	shares   []share
	expected float64 // seconds
}

// share is a task's part in a submission.
type share struct {
	pace          *Pace
	groups        int
	work, seconds float64 // seconds is for one unit of work
}

func (s *submission) add(t task, groups int, seconds float64) {
	work := float64(groups) * t.groupWork
	s.shares = append(s.shares, share{t.pace, groups, work, seconds})
	s.expected += work * seconds
}

func (s *submission) learn(took time.Duration) {
	took = max(took, time.Microsecond) // Some clocks are coarse.
	// The last word on a kernel is that of its largest share, which tells most.
	largest := map[*Pace]share{}
	for _, one := range s.shares {
		if one.work > largest[one.pace].work {
			largest[one.pace] = one
		}
	}
	for pace, one := range largest {
		pace.learn(one, s.expected, took)
	}
}

// everything returns the shares of a whole run.
func (p *Pacer) everything() *submission {
	s := &submission{}
	for _, t := range p.tasks {
		if t.pace != nil {
			seconds, _ := t.pace.read()
			s.add(t, t.groups(), seconds)
		}
	}
	return s
}

// next returns the submission that starts at a position, and moves that to its end.
func (p *Pacer) next(at *position) *submission {
	s := &submission{}
	for ; at.command < len(p.tasks); *at = (position{command: at.command + 1}) {
		t := p.tasks[at.command]
		if t.pace == nil {
			s.pieces = append(s.pieces, Piece{Command: at.command})
			continue
		}
		seconds, timedGroups := t.pace.read()
		left := t.groups() - at.group
		fitting := (Target.Seconds() - s.expected) / (t.groupWork * seconds)
		if t.isGuess {
			fitting = min(fitting, float64(growth*timedGroups))
		}
		groups := left
		if fitting < float64(left) {
			if len(s.shares) > 0 {
				return s // The task may fit a submission of its own.
			}
			groups = t.pace.inWaves(int(fitting), left)
		}
		s.add(t, groups, seconds)
		s.pieces = t.appendPieces(s.pieces, *at, groups)
		if groups < left {
			at.group += groups
			return s
		}
		if t.isGuess && groups > timedGroups { // Nothing else should rest on so weak an estimate.
			*at = position{command: at.command + 1}
			return s
		}
	}
	return s
}

// inWaves rounds a count of groups down to whole waves, but to no less than one, and no more than are left.
func (p *Pace) inWaves(groups, left int) int {
	if p.wave == 0 {
		return left
	}
	return min(max(groups/p.wave, 1)*p.wave, left)
}

// appendPieces covers so many groups from a position with boxes: parts of rows, whole rows and whole planes.
func (t task) appendPieces(pieces []Piece, at position, groups int) []Piece {
	if t.bytes > 0 {
		first := at.group * copyBytes
		return append(pieces, Piece{at.command, [3]int{first}, [3]int{min(groups*copyBytes, t.bytes-first), 1, 1}})
	}
	row, plane := t.grid[0], t.grid[0]*t.grid[1]
	for group, end := at.group, at.group+groups; group < end; {
		first := [3]int{group % row, group % plane / row, group / plane}
		count := [3]int{min(row-first[0], end-group), 1, 1}
		if count[0] == row {
			count[1] = min(t.grid[1]-first[1], (end-group)/row)
		}
		if count[0]*count[1] == plane {
			count[2] = (end - group) / plane
		}
		pieces = append(pieces, Piece{at.command, first, count})
		group += count[0] * count[1] * count[2]
	}
	return pieces
}
