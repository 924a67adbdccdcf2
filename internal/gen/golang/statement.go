package golang

import (
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// construct is a loop or a switch.
type construct struct {
	label             string
	merge, continuing id // continuing is 0 for a switch
	// leaving lists the exits that have started inside this construct and lead past it.
	leaving []*exit
}

// exit is a break or continue of an outer construct. SPIR-V leaves only one at a
// time, so the exit sets a flag, which is tested after each construct that it leaves.
type exit struct {
	flag   place
	target *construct
	to     id
}

func (c *compiler) label(name id) { c.Code.Add(spv.OpLabel, name) }

// end finishes a block, and starts another for whatever unreachable code follows.
func (c *compiler) end(op spv.Op, operands ...id) {
	c.Code.Add(op, operands...)
	c.label(c.NewID())
}

func (c *compiler) branch(cond operand, then, otherwise func()) {
	labels, merge := [2]id{c.NewID(), c.NewID()}, c.NewID()
	c.Code.Add(spv.OpSelectionMerge, merge, 0)
	c.Code.Add(spv.OpBranchConditional, cond.id, labels[0], labels[1])
	for i, side := range []func(){then, otherwise} {
		c.label(labels[i])
		side()
		c.Code.Add(spv.OpBranch, merge)
	}
	c.label(merge)
}

func (c *compiler) statements(list []ast.Stmt) {
	for _, s := range list {
		c.statement(s, "")
	}
}

func (c *compiler) statement(s ast.Stmt, label string) {
	if s == nil {
		return
	}
	switch c.at = s.Pos(); s := s.(type) {
	case *ast.EmptyStmt:
	case *ast.BlockStmt:
		c.statements(s.List)
	case *ast.LabeledStmt:
		c.statement(s.Stmt, s.Label.Name)
	case *ast.ExprStmt:
		call, ok := ast.Unparen(s.X).(*ast.CallExpr)
		if !ok {
			c.cannot("use channels")
		}
		c.call(call)
	case *ast.DeclStmt:
		c.declaration(s.Decl.(*ast.GenDecl))
	case *ast.AssignStmt:
		c.assign(s)
	case *ast.IncDecStmt:
		p := c.placeOf(s.X)
		c.store(p, c.binary(map[token.Token]token.Token{token.INC: token.ADD, token.DEC: token.SUB}[s.Tok], c.load(p), c.constant(p.t, constant.MakeInt64(1))))
	case *ast.ReturnStmt:
		for i, x := range c.values(s.Results) {
			c.store(c.results[i], x)
		}
		c.end(spv.OpReturn)
	case *ast.IfStmt:
		c.statement(s.Init, "")
		c.branch(c.value(s.Cond), func() { c.statements(s.Body.List) }, func() { c.statement(s.Else, "") })
	case *ast.ForStmt:
		c.statement(s.Init, "")
		c.loop(label, func() operand {
			if s.Cond == nil {
				return c.truth(true)
			}
			return c.value(s.Cond)
		}, func() { c.statements(s.Body.List) }, func() { c.statement(s.Post, "") })
	case *ast.RangeStmt:
		c.rangeLoop(s, label)
	case *ast.SwitchStmt:
		c.switchOn(s, label)
	case *ast.BranchStmt:
		c.jump(s)
	case *ast.GoStmt:
		c.cannot("start a goroutine")
	case *ast.DeferStmt:
		c.cannot("defer a call")
	default:
		c.cannot("use channels or interfaces")
	}
}

func (c *compiler) truth(b bool) operand { return c.constant(boolType, constant.MakeBool(b)) }

func (c *compiler) declaration(d *ast.GenDecl) {
	for _, spec := range d.Specs {
		if spec, ok := spec.(*ast.ValueSpec); ok && d.Tok == token.VAR {
			values := c.values(spec.Values)
			for i, name := range spec.Names {
				if object := c.TypesInfo.Defs[name]; values == nil {
					c.bind(object, c.zero(c.resolve(object.Type())))
				} else {
					c.bind(object, values[i])
				}
			}
		}
	}
}

// target returns what assigns to an expression, or defines it. Its indices are evaluated now.
func (c *compiler) target(e ast.Expr) func(operand) {
	name, _ := ast.Unparen(e).(*ast.Ident)
	switch {
	case e == nil || name != nil && name.Name == "_":
		return func(operand) {}
	case name != nil && c.TypesInfo.Defs[name] != nil:
		return func(x operand) { c.bind(c.TypesInfo.Defs[name], x) }
	case isReference(c.typeAt(e)):
		c.cannot("assign to the slice or pointer %s; declare another with :=", types.ExprString(e))
	}
	p := c.placeOf(e)
	return func(x operand) { c.store(p, x) }
}

func (c *compiler) assign(s *ast.AssignStmt) {
	if s.Tok != token.ASSIGN && s.Tok != token.DEFINE {
		p, y := c.placeOf(s.Lhs[0]), c.value(s.Rhs[0])
		c.store(p, c.binary(s.Tok-token.ADD_ASSIGN+token.ADD, c.load(p), y))
		return
	}
	var targets []func(operand)
	for _, e := range s.Lhs {
		targets = append(targets, c.target(e))
	}
	for i, x := range c.values(s.Rhs) {
		targets[i](x)
	}
}

// inside builds the body of a construct, and then goes on with the exits that lead past it.
func (c *compiler) inside(this *construct, body func()) {
	c.enclosing = append(c.enclosing, this)
	body()
	c.enclosing = c.enclosing[:len(c.enclosing)-1]
	c.label(this.merge)
	for _, e := range this.leaving {
		c.branch(c.load(e.flag), func() { c.leave(e) }, func() {})
	}
}

func (c *compiler) leave(e *exit) {
	innermost := c.enclosing[len(c.enclosing)-1]
	if innermost == e.target {
		c.store(e.flag, c.truth(false))
		c.end(spv.OpBranch, e.to)
		return
	}
	innermost.leaving = append(innermost.leaving, e)
	c.end(spv.OpBranch, innermost.merge)
}

func (c *compiler) jump(s *ast.BranchStmt) {
	switch s.Tok {
	case token.GOTO:
		c.cannot("use goto")
	case token.FALLTHROUGH:
		return // switchOn has seen to it.
	}
	for i, target := range slices.Backward(c.enclosing) {
		to := map[token.Token]id{token.BREAK: target.merge, token.CONTINUE: target.continuing}[s.Tok]
		switch {
		case to == 0 || s.Label != nil && s.Label.Name != target.label:
			continue
		case i == len(c.enclosing)-1:
			c.end(spv.OpBranch, to)
		default:
			flag := place{t: boolType, root: c.NewID(), class: spv.StorageClassFunction}
			c.variables.Add(spv.OpVariable, c.Type(spv.OpTypePointer, flag.class, c.typeOf(boolType)), flag.root, flag.class, c.truth(false).id)
			c.store(flag, c.truth(true))
			c.leave(&exit{flag, target, to})
		}
		return
	}
}

func (c *compiler) loop(label string, test func() operand, body, post func()) {
	this := &construct{label: label, merge: c.NewID(), continuing: c.NewID()}
	header, testing, start := c.NewID(), c.NewID(), c.NewID()
	c.Code.Add(spv.OpBranch, header)
	c.label(header)
	c.Code.Add(spv.OpLoopMerge, this.merge, this.continuing, 0)
	c.Code.Add(spv.OpBranch, testing)
	c.inside(this, func() {
		c.label(testing)
		cond := test()
		c.Code.Add(spv.OpBranchConditional, cond.id, start, this.merge)
		c.label(start)
		body()
		c.Code.Add(spv.OpBranch, this.continuing)
		c.label(this.continuing)
		post()
		c.Code.Add(spv.OpBranch, header)
	})
}

func (c *compiler) rangeLoop(s *ast.RangeStmt, label string) {
	var over, end operand
	switch t := c.typeAt(s.X); {
	case is(t, types.IsInteger):
		end = c.value(s.X)
	case s.Value != nil && c.parts(t) != nil && packageVariable(c.TypesInfo, s.X) == nil:
		// Go ranges over a copy of an array. A table needs none.
		elements := c.parts(t)
		over = operand{t: types.NewSlice(elements[0]), place: new(c.variable(c.value(s.X))), length: c.integer(len(elements))}
		end = operand{t: intType, id: over.length}
	default:
		over = c.asSlice(s.X)
		end = operand{t: intType, id: over.length}
	}
	counter := c.variable(c.zero(end.t))
	c.loop(label, func() operand { return c.binary(token.LSS, c.load(counter), end) }, func() {
		c.target(s.Key)(c.load(counter))
		if s.Value != nil {
			c.target(s.Value)(c.load(c.element(over, c.load(counter))))
		}
		c.statements(s.Body.List)
	}, func() { c.store(counter, c.binary(token.ADD, c.load(counter), c.word(end.t, 1))) })
}

// switchOn is a chain of branches inside a switch of one case, which is there to be broken out of.
func (c *compiler) switchOn(s *ast.SwitchStmt, label string) {
	c.statement(s.Init, "")
	tag := c.truth(true)
	if s.Tag != nil {
		tag = c.value(s.Tag)
	}
	clause := func(i int) *ast.CaseClause { return s.Body.List[i].(*ast.CaseClause) }
	run := func(i int) {
		for falls := i >= 0; falls; i++ {
			body := clause(i).Body
			c.statements(body)
			falls = len(body) > 0 && isFallthrough(body[len(body)-1])
		}
	}
	var try func(i int)
	try = func(i int) {
		if i == len(s.Body.List) {
			run(slices.IndexFunc(s.Body.List, func(s ast.Stmt) bool { return s.(*ast.CaseClause).List == nil }))
			return
		}
		if clause(i).List == nil {
			try(i + 1)
			return
		}
		matches := c.variable(c.truth(false))
		for _, e := range clause(i).List {
			c.branch(c.load(matches), func() {}, func() { c.store(matches, c.binary(token.EQL, tag, c.value(e))) })
		}
		c.branch(c.load(matches), func() { run(i) }, func() { try(i + 1) })
	}
	this, start := &construct{label: label, merge: c.NewID()}, c.NewID()
	c.Code.Add(spv.OpSelectionMerge, this.merge, 0)
	c.Code.Add(spv.OpSwitch, c.integer(0), start)
	c.inside(this, func() {
		c.label(start)
		try(0)
		c.Code.Add(spv.OpBranch, this.merge)
	})
}

func isFallthrough(s ast.Stmt) bool {
	branch, ok := s.(*ast.BranchStmt)
	return ok && branch.Tok == token.FALLTHROUGH
}
