package dxbcreader

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/weft/weft/internal/target/dxbc/bytecode"
	"github.com/weft/weft/tensor"
)

// reflection is what the RDEF part says of a shader's resources. A stripped shader has none.
type reflection []reflected

// reflected is a resource, or an array of them.
type reflected struct {
	name         string
	file         bytecode.File
	space, first uint32
	count        uint32 // 0 if it is unbounded
	channels     int    // of a typed resource
	hasCounter   bool
	scalars      []tensor.DType
	end          int // of the last constant
}

// find returns the resource that covers a register, or else a blank one.
func (all reflection) find(file bytecode.File, space, number uint32) reflected {
	for _, r := range all {
		if r.file == file && r.space == space && number >= r.first && (number-r.first < r.count || r.count == 0) {
			return r
		}
	}
	return reflected{}
}

// inputFiles gives the file of each D3D_SHADER_INPUT_TYPE.
var inputFiles = []bytecode.File{
	bytecode.ConstantBuffer, bytecode.Resource, bytecode.Resource, bytecode.Sampler, bytecode.UAV,
	bytecode.Resource, bytecode.UAV, bytecode.Resource, bytecode.UAV, bytecode.UAV, bytecode.UAV, bytecode.UAV,
}

// firstWithCounter is D3D_SIT_UAV_APPEND_STRUCTURED. The input types after it have one too.
const firstWithCounter = 9

// scalarTypes gives the type in memory of each D3D_SHADER_VARIABLE_TYPE that is a number.
var scalarTypes = map[uint32]tensor.DType{
	1: tensor.Uint32, 2: tensor.Int32, 3: tensor.Float32, 19: tensor.Uint32, 39: tensor.Float64,
	52: tensor.Float32, 53: tensor.Float32, 54: tensor.Float32, 55: tensor.Int32, 56: tensor.Int32, 57: tensor.Uint32,
}

// The records of the part, as the numbers of their words. Their offsets count from the part's start.
const (
	blockCount, blocksAt, bindingCount, bindingsAt, partVersion = 0, 1, 2, 3, 4

	bindingName, bindingType, bindingFirst, bindingLength, bindingFlags, bindingSpace = 0, 1, 5, 6, 7, 8

	blockName, blockVariableCount, blockVariablesAt, blockWords = 0, 1, 2, 6

	variableStart, variableSize, variableType = 1, 2, 4

	typeClassAndScalar, typeElementsAndMembers, typeMembersAt = 0, 2, 3

	memberType, memberWords = 1, 3
)

// rdef reads the part. After an error it gives zeros.
type rdef struct {
	data  []byte
	err   error
	steps int
}

func (d *rdef) word(record uint32, n int) uint32 {
	const maxReads = 1 << 20 // Records may be shared, so a small part can describe a vast tree.
	at := uint64(record) + 4*uint64(n)
	d.steps++
	switch {
	case d.err != nil:
	case at+4 > uint64(len(d.data)):
		d.err = errors.New("an offset leads outside it")
	case d.steps > maxReads:
		d.err = errors.New("it is too large")
	default:
		return binary.LittleEndian.Uint32(d.data[at:])
	}
	return 0
}

func (d *rdef) text(at uint32) string {
	const longest = 1024
	rest := d.data[min(uint64(at), uint64(len(d.data))):]
	name, _, ends := bytes.Cut(rest[:min(len(rest), longest)], []byte{0})
	if !ends && d.err == nil {
		d.err = errors.New("a name has no end")
	}
	d.steps += len(name)
	return string(name)
}

// each visits count records of so many words.
func (d *rdef) each(first, count uint32, words int, visit func(record uint32)) {
	for i := uint32(0); i < count && d.err == nil; i++ {
		visit(first + i*4*uint32(words))
	}
}

func readReflection(data []byte) (all reflection, err error) {
	if data == nil {
		return nil, nil
	}
	d := &rdef{data: data}
	version := d.word(0, partVersion) & 0xffff
	bindingWords, variableWords := 8, 10
	if version > 0x500 {
		bindingWords = 10
	} else if version < 0x500 {
		variableWords = 6
	}
	blocks := map[string]uint32{}
	d.each(d.word(0, blocksAt), d.word(0, blockCount), blockWords, func(block uint32) {
		blocks[d.text(d.word(block, blockName))] = block
	})
	d.each(d.word(0, bindingsAt), d.word(0, bindingCount), bindingWords, func(binding uint32) {
		inputType := d.word(binding, bindingType)
		if int(inputType) >= len(inputFiles) {
			return
		}
		const channelsShift = 2 // D3D_SIF_TEXTURE_COMPONENTS
		r := reflected{
			name:       d.text(d.word(binding, bindingName)),
			file:       inputFiles[inputType],
			first:      d.word(binding, bindingFirst),
			count:      d.word(binding, bindingLength),
			channels:   1 + int(d.word(binding, bindingFlags)>>channelsShift&3),
			hasCounter: inputType >= firstWithCounter,
		}
		if bindingWords > bindingSpace {
			r.space = d.word(binding, bindingSpace)
		}
		if block, ok := blocks[r.name]; ok {
			d.describeBlock(&r, block, variableWords)
		}
		all = append(all, r)
	})
	return all, d.err
}

// describeBlock takes in the variables of a constant buffer, or the element of a structured one.
func (d *rdef) describeBlock(r *reflected, block uint32, variableWords int) {
	seen := map[uint32]bool{}
	var types []uint32
	d.each(d.word(block, blockVariablesAt), d.word(block, blockVariableCount), variableWords, func(variable uint32) {
		r.end = max(r.end, int(d.word(variable, variableStart))+int(d.word(variable, variableSize)))
		types = append(types, d.word(variable, variableType))
	})
	for i := 0; i < len(types) && d.err == nil; i++ {
		t := types[i]
		if seen[t] {
			continue
		}
		seen[t] = true
		if scalar, ok := scalarTypes[d.word(t, typeClassAndScalar)>>16]; ok && !slices.Contains(r.scalars, scalar) {
			r.scalars = append(r.scalars, scalar)
		}
		d.each(d.word(t, typeMembersAt), d.word(t, typeElementsAndMembers)>>16, memberWords, func(member uint32) {
			types = append(types, d.word(member, memberType))
		})
	}
}
