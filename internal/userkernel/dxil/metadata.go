package dxil

import (
	"encoding/binary"
	"errors"

	"github.com/weft/weft/internal/target/dxbc/bytecode"
)

// node is a piece of metadata: a text, an integer or a list.
type node struct {
	text     string
	number   int
	children []uint64 // each one more than a node's position; 0 for none
}

// metadata is that of a module.
type metadata struct {
	nodes []node
	named map[string]node
}

// child returns a blank node if there is no such child.
func (m *metadata) child(n node, i int) node {
	if i >= len(n.children) || n.children[i] == 0 || n.children[i] > uint64(len(m.nodes)) {
		return node{}
	}
	return m.nodes[n.children[i]-1]
}

// tagged returns what follows a tag in a list of tags and values.
func (m *metadata) tagged(list node, tag int) node {
	for i := 0; i < len(list.children); i += 2 {
		if m.child(list, i).number == tag {
			return m.child(list, i+1)
		}
	}
	return node{}
}

// The blocks of LLVM 3.7's bitcode, and the codes of their records.
const (
	moduleBlock    = 8
	constantsBlock = 11
	metadataBlock  = 15

	globalVariableCode, functionCode, oldAliasCode, aliasCode = 7, 8, 9, 14

	setTypeCode, integerCode = 1, 4

	stringCode, valueCode, nodeCode, nameCode, distinctNodeCode, kindCode, namedNodeCode = 1, 2, 3, 4, 5, 6, 10
)

// readMetadata takes a part that holds a DXIL program.
func readMetadata(part []byte) (*metadata, error) {
	const magicAt, offsetAt, headerBytes = 8, 16, 24
	if len(part) < headerBytes || string(part[magicAt:magicAt+4]) != "DXIL" {
		return nil, errors.New("its program has no header")
	}
	if err := bytecode.CheckStage(binary.LittleEndian.Uint32(part)); err != nil {
		return nil, err
	}
	start := min(magicAt+uint64(binary.LittleEndian.Uint32(part[offsetAt:])), uint64(len(part)))
	s := &bitstream{data: part[start:], shared: map[uint64][]abbreviation{}}
	const bitcodeMagic, outermostIDBits = 0xdec04342, 2
	if s.bits(32) != bitcodeMagic || s.bits(outermostIDBits) != enterBlock {
		return nil, errors.New("its program is no LLVM bitcode")
	}
	r := moduleReader{metadata: metadata{named: map[string]node{}}}
	s.block([]uint64{blockInfoBlock, moduleBlock, constantsBlock, metadataBlock}, r.visit)
	return &r.metadata, s.err
}

type moduleReader struct {
	metadata
	values []int  // by number; 0 for what is no integer
	name   string // of the named node that comes next
}

func (r *moduleReader) visit(block uint64, record []uint64) {
	code, operands := record[0], record[1:]
	switch {
	case block == moduleBlock && (code == globalVariableCode || code == functionCode || code == oldAliasCode || code == aliasCode):
		r.values = append(r.values, 0)
	case block == constantsBlock && code == integerCode && len(operands) > 0:
		sign := 1 - 2*int(operands[0]&1)
		r.values = append(r.values, sign*int(operands[0]>>1))
	case block == constantsBlock && code != setTypeCode:
		r.values = append(r.values, 0)
	case block == metadataBlock:
		r.visitMetadata(code, operands)
	}
}

func (r *moduleReader) visitMetadata(code uint64, operands []uint64) {
	var n node
	switch code {
	case kindCode:
		return
	case nameCode:
		r.name = textOf(operands)
		return
	case namedNodeCode:
		for _, position := range operands {
			n.children = append(n.children, position+1)
		}
		r.named[r.name] = n
		return
	case stringCode:
		n.text = textOf(operands)
	case valueCode:
		if len(operands) == 2 && operands[1] < uint64(len(r.values)) {
			n.number = r.values[operands[1]]
		}
	case nodeCode, distinctNodeCode:
		n.children = operands
	}
	r.nodes = append(r.nodes, n)
}

func textOf(characters []uint64) string {
	text := make([]byte, len(characters))
	for i, c := range characters {
		text[i] = byte(c)
	}
	return string(text)
}
