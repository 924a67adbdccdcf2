// Package golang compiles a kernel written in Go to SPIR-V.
//
// Variables become function variables, which the reader then promotes. Slices
// and pointers exist only at compile time, as paths into a variable, so a helper
// function is compiled again for each call. The module may use GLSL.std.450 on
// 64-bit numbers, which weft runs and a Vulkan driver need not.
package golang

import (
	"encoding/binary"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/weft/weft/internal/fault"
	"github.com/weft/weft/internal/target/spirv/spv"
	"github.com/weft/weft/internal/userkernel/spirvreader"
)

// shaderPackage holds the intrinsics.
const shaderPackage = "github.com/weft/weft/shader"

// ValuesName is the binding that holds, as one struct, a kernel's parameters that are no slices.
const ValuesName = spirvreader.GoValuesName

const directive = "//weft:kernel"

// Kernel is a compiled function.
type Kernel struct {
	Name       string
	Parameters []*types.Var // after the Thread; each slice, texture and sampler is a binding of its own name
	Code       []byte
}

type id = spv.ID

type compiler struct {
	spv.Assembler
	*packages.Package // of the function that is being compiled
	sources           *sources
	tables            map[string]operand
	resolving         map[*types.Named]bool
	composites        map[string]id
	constants         map[id]bool
	builtIns          map[uint32]id
	globals           []id // the entry point's interface
	functions         spv.Section
	*function
	at token.Pos // of what is being compiled
}

// refusal is the panic that carries an error out of the compiler.
type refusal struct{ error }

func (c *compiler) refuse(format string, args ...any) {
	panic(refusal{fmt.Errorf("%v: %s", c.Fset.Position(c.at), fmt.Sprintf(format, args...))})
}

func (c *compiler) cannot(format string, args ...any) {
	c.refuse("a kernel cannot %s", fmt.Sprintf(format, args...))
}

// Compile compiles the marked functions of a package. Errors elsewhere in the
// package do not matter, as it may use wrappers that are yet to be written.
// config is what loaded p, and loads the other packages that its kernels call.
func Compile(p *packages.Package, config packages.Config) (kernels []Kernel, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			kernels, err = nil, cause.error
		default:
			kernels, err = nil, fault.Internal(cause)
		}
	}()
	config.Fset = p.Fset
	all := &sources{config: config, root: p, packages: map[string]*packages.Package{p.Types.Path(): p}}
	var marked []*ast.FuncDecl
	for _, file := range p.Syntax {
		for _, d := range file.Decls {
			if f, ok := d.(*ast.FuncDecl); ok && mark(f) != nil {
				marked = append(marked, f)
			}
		}
	}
	for _, f := range marked {
		c := &compiler{
			Package: p, sources: all, tables: map[string]operand{}, resolving: map[*types.Named]bool{},
			composites: map[string]id{}, constants: map[id]bool{}, builtIns: map[uint32]id{},
		}
		kernels = append(kernels, c.kernel(f))
	}
	return kernels, nil
}

func mark(f *ast.FuncDecl) *ast.Comment {
	if f.Doc != nil {
		for _, comment := range f.Doc.List {
			if strings.Fields(comment.Text)[0] == directive {
				return comment
			}
		}
	}
	return nil
}

func (c *compiler) groupSize(comment *ast.Comment) []uint32 {
	c.at = comment.Pos()
	fields, size := strings.Fields(comment.Text)[1:], []uint32{1, 1, 1}
	for axis, field := range fields {
		n, err := strconv.ParseUint(field, 10, 11)
		if err != nil || n == 0 || axis > 2 {
			fields = nil
			break
		}
		size[axis] = uint32(n)
	}
	if len(fields) == 0 || uint64(size[0]*size[1])*uint64(size[2]) > 1024 {
		c.refuse("%s needs one to three sizes, such as 16 16, for a group of at most 1024 threads", directive)
	}
	return size
}

// checkErrors stops at a type error inside f.
func (c *compiler) checkErrors(f declared) {
	for _, e := range f.in.TypeErrors {
		if e.Pos >= f.Pos() && e.Pos < f.End() {
			c.at = e.Pos
			c.refuse("%s", e.Msg)
		}
	}
}

func (c *compiler) kernel(f *ast.FuncDecl) Kernel {
	size := c.groupSize(mark(f))
	c.checkErrors(declared{f, c.Package})
	c.at = f.Pos()
	signature := c.TypesInfo.Defs[f.Name].Type().(*types.Signature)
	parameters := slices.Collect(signature.Params().Variables())
	if len(parameters) == 0 || types.Unalias(parameters[0].Type()).String() != shaderPackage+".Thread" ||
		signature.Results().Len() > 0 || f.Recv != nil || signature.Variadic() {
		c.refuse("a kernel is a function that takes a shader.Thread first and returns nothing")
	} else if signature.TypeParams().Len() > 0 || f.Body == nil {
		c.refuse("a kernel has a body and no type parameters; it can call a generic function")
	}
	c.Require(spv.CapabilityShader)
	entry := c.define(nil, func([]id) {
		arguments := append([]operand{c.thread(parameters[0].Type())}, c.resources(parameters[1:])...)
		c.callDeclared(declared{f, c.Package}, nil, arguments)
	})
	c.Code = c.functions
	c.Entry.Add(spv.OpMemoryModel, spv.AddressingModelLogical, spv.MemoryModelGLSL450)
	c.Entry.Add(spv.OpEntryPoint, slices.Concat([]id{spv.ExecutionModelGLCompute, entry}, spv.EncodeString(f.Name.Name), c.globals)...)
	c.Entry.Add(spv.OpExecutionMode, append([]id{entry, spv.ExecutionModeLocalSize}, size...)...)
	code, _ := binary.Append(nil, binary.LittleEndian, c.Assembler.Module(5))
	return Kernel{f.Name.Name, parameters[1:], code}
}

func (c *compiler) name(target id, name string) {
	c.Debug.Add(spv.OpName, append([]id{target}, spv.EncodeString(name)...)...)
}

func (c *compiler) global(class uint32, t id) id {
	c.globals = append(c.globals, c.Variable(class, t))
	return c.globals[len(c.globals)-1]
}

func (c *compiler) builtIn(which uint32, t id) id {
	if c.builtIns[which] == 0 {
		c.builtIns[which] = c.global(spv.StorageClassInput, t)
		c.Decorate(c.builtIns[which], spv.DecorationBuiltIn, which)
	}
	return c.Emit(spv.OpLoad, t, c.builtIns[which])
}

func (c *compiler) thread(t types.Type) operand {
	word, xyz := c.typeOf(intType), t.Underlying().(*types.Struct).Field(0).Type()
	var fields []id
	for _, which := range []uint32{spv.BuiltInGlobalInvocationId, spv.BuiltInLocalInvocationId, spv.BuiltInWorkgroupId, spv.BuiltInNumWorkgroups} {
		vector := c.builtIn(which, c.Type(spv.OpTypeVector, word, 3))
		axis := func(i uint32) id { return c.Emit(spv.OpCompositeExtract, word, vector, i) }
		fields = append(fields, c.Emit(spv.OpCompositeConstruct, c.typeOf(xyz), axis(0), axis(1), axis(2)))
	}
	return c.op(spv.OpCompositeConstruct, t, append(fields, c.builtIn(spv.BuiltInLocalInvocationIndex, word))...)
}

// resources binds a kernel's parameters.
func (c *compiler) resources(parameters []*types.Var) []operand {
	declare := func(name string, number int, class uint32, t id) id {
		variable := c.global(class, t)
		c.Decorate(variable, spv.DecorationDescriptorSet, 0)
		c.Decorate(variable, spv.DecorationBinding, uint32(number))
		c.name(variable, name)
		return variable
	}
	bind := func(name string, number int, member id) id {
		block := c.NewType(spv.OpTypeStruct, member)
		c.Decorate(block, spv.DecorationBlock)
		c.DecorateMember(block, 0, spv.DecorationOffset, 0)
		return declare(name, number, spv.StorageClassStorageBuffer, block)
	}
	operands := make([]operand, len(parameters))
	var values []*types.Var
	for i, p := range parameters {
		c.at = p.Pos()
		slice, ok := p.Type().Underlying().(*types.Slice)
		if p.Name() == "" || p.Name() == "_" {
			c.cannot("have a parameter without a name")
		} else if IsTexture(p.Type()) || IsSampler(p.Type()) {
			const class = spv.StorageClassUniformConstant
			operands[i] = operand{t: p.Type(), place: &place{root: declare(p.Name(), i, class, c.handleType(p.Type())), class: class}}
			continue
		} else if !ok {
			c.storedType(p.Type())
			values = append(values, types.NewField(p.Pos(), p.Pkg(), p.Name(), p.Type(), false))
			continue
		}
		array := c.NewType(spv.OpTypeRuntimeArray, c.storedType(slice.Elem()))
		c.Decorate(array, spv.DecorationArrayStride, c.stride(slice.Elem()))
		variable := bind(p.Name(), i, array)
		length := c.Emit(spv.OpArrayLength, c.typeOf(intType), variable, 0)
		operands[i] = operand{t: p.Type(), place: &place{root: variable, class: spv.StorageClassStorageBuffer, path: []id{c.integer(0)}}, length: length}
	}
	if len(values) > 0 {
		variable := bind(ValuesName, len(parameters), c.storedType(types.NewStruct(values, nil)))
		c.Decorate(variable, spv.DecorationNonWritable)
		all := place{root: variable, class: spv.StorageClassStorageBuffer, path: []id{c.integer(0)}}
		for field, v := range values {
			i := slices.IndexFunc(parameters, func(p *types.Var) bool { return p.Name() == v.Name() })
			operands[i] = c.load(all.child(c.integer(field), v.Type()))
		}
	}
	return operands
}
