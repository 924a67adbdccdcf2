package op

// Gather takes Input and Indices, and picks whole slices along Axis: the result has the input's
// sizes, with those of Indices in place of Axis. A declared output may have more or fewer leading
// 1s. A negative index counts from the end, and one out of range reads the nearest end.
type Gather struct {
	Axis int
	// IndexDimensions is how many trailing axes of Indices count; the others must have size 1.
	// 0 means all of them, or none if the output is declared so.
	IndexDimensions int
}

// GatherElements takes Input and Indices, and gives for each index the input's element at the same
// place, but with that index along Axis. Indices are read as [Gather] reads them.
type GatherElements struct{ Axis int }

// GatherND takes Input and Indices, whose last axis holds coordinates into the input's leading
// axes, and picks the slice at each. Indices are read as [Gather] reads them.
type GatherND struct {
	// InputDimensionCount and IndicesDimensionCount say how many trailing axes count; the others
	// must have size 1. 0 means all of them.
	InputDimensionCount, IndicesDimensionCount int
	// BatchDimensionCount is how many leading axes the two share. Coordinates start after them.
	BatchDimensionCount int
}

// ScatterElements takes Input, Indices and Updates. It copies the input, and writes each update
// where [GatherElements] would read it. An index out of range writes nothing. Of several updates
// with one target, the last wins.
type ScatterElements struct{ Axis int }

// ScatterND takes Input, Indices and Updates. It copies the input, and writes each update where
// [GatherND] would read it. An index out of range writes nothing. Of several slices with one
// target, the last wins.
type ScatterND struct{ InputDimensionCount, IndicesDimensionCount int }

// OneHot takes Indices, which has size 1 along Axis, and Values, whose first two elements mean off
// and on. Each line along Axis is off but at its index. A negative index counts from the end, and
// one out of range leaves the line off.
type OneHot struct {
	Axis int
	// Depth is the output's size along Axis. Without it the output's sizes must be declared.
	Depth int
}

func (Gather) operator()          {}
func (GatherElements) operator()  {}
func (GatherND) operator()        {}
func (ScatterElements) operator() {}
func (ScatterND) operator()       {}
func (OneHot) operator()          {}
