package spirvreader

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/weft/weft/internal/target/spirv/spv"
)

// Notes hold what a shader's source says and its compiler leaves out of the module.
// They are stored in modules that users commit, so their JSON can only grow.
type Notes struct {
	// WaveSizes lists the sizes of wave that the shader allows, the one that it prefers first.
	WaveSizes []int `json:"waveSizes,omitempty"`
	// Unfused says that no product is fused with a sum.
	Unfused bool `json:"unfused,omitempty"`
	// FlushSubnormals and KeepSubnormals say what arithmetic does with subnormal float32 numbers.
	FlushSubnormals bool           `json:"flushSubnormals,omitempty"`
	KeepSubnormals  bool           `json:"keepSubnormals,omitempty"`
	Resources       []ResourceNote `json:"resources,omitempty"`
}

// ResourceNote is a resource as its source declares it.
type ResourceNote struct {
	// Variable is its ID in the module, or 0 if the compiler dropped it as unused.
	Variable spv.ID `json:"variable,omitempty"`
	Register string `json:"register,omitempty"` // such as "u0", or NoRegister; "" leaves it to the binding's number
	Format   string `json:"format,omitempty"`   // of a typed buffer; it overrides the module's
	Raw      bool   `json:"raw,omitempty"`      // a byte-address buffer

	// These describe a resource that was dropped.
	Name    string `json:"name,omitempty"`
	Kind    Kind   `json:"kind,omitempty"`
	Set     int    `json:"set,omitempty"`
	Binding int    `json:"binding,omitempty"`
	Typed   bool   `json:"typed,omitempty"`
	Array   string `json:"array,omitempty"`
	Element int    `json:"element,omitempty"`
}

// NoRegister stands for the register of a resource that Direct3D gives none.
const NoRegister = "none"

// Notes are the texts of OpModuleProcessed instructions, which drivers ignore.
const (
	sourceNote = "weft source " // goes on with Notes, as JSON
	formatNote = "weft format " // goes on with a typed buffer's name, "=" and its format
)

// AddNotes returns a module with notes.
func AddNotes(code []byte, notes Notes) ([]byte, error) {
	text, err := json.Marshal(notes)
	if err != nil {
		return nil, err
	}
	return addNote(code, sourceNote+string(text))
}

// NoteFormat returns a module with a note of the format of a typed buffer that does not declare one.
func NoteFormat(code []byte, name, format string) ([]byte, error) {
	return addNote(code, formatNote+name+"="+format)
}

func addNote(code []byte, text string) ([]byte, error) {
	const maxOperands = 1<<16 - 2
	operands := spv.EncodeString(text)
	if len(operands) > maxOperands {
		return nil, fmt.Errorf("the shader's resources take %d bytes to describe; the most is %d", len(text), 4*maxOperands)
	}
	words, err := Words(code)
	if err != nil {
		return nil, err
	}
	instructions, err := spv.Split(words)
	if err != nil {
		return nil, err
	}
	at := spv.HeaderWords
	for _, in := range instructions {
		if !precedesNotes(in.Op) {
			break
		}
		at += 1 + len(in.Operands)
	}
	var note spv.Section
	note.Add(spv.OpModuleProcessed, operands...)
	return binary.Append(nil, binary.LittleEndian, slices.Insert(words, at, note...))
}

// precedesNotes reports whether SPIR-V's layout of a module puts an instruction before OpModuleProcessed.
func precedesNotes(op spv.Op) bool {
	switch op {
	case spv.OpCapability, spv.OpExtension, spv.OpExtInstImport, spv.OpMemoryModel, spv.OpEntryPoint,
		spv.OpExecutionMode, spv.OpExecutionModeId, spv.OpString, spv.OpSource, spv.OpSourceContinued,
		spv.OpSourceExtension, spv.OpName, spv.OpMemberName:
		return true
	}
	return false
}

func (r *reader) readNote(text string) {
	if note, ok := strings.CutPrefix(text, formatNote); ok {
		name, format, _ := strings.Cut(note, "=")
		r.notedFormats[name] = format
	}
	if note, ok := strings.CutPrefix(text, sourceNote); ok {
		if err := json.Unmarshal([]byte(note), &r.notes); err != nil {
			r.malformed("its note is damaged: %v", err)
		}
	}
}

// noteOn returns the note on a variable, which is empty if there is none.
func (m *module) noteOn(variable id) ResourceNote {
	for _, note := range m.notes.Resources {
		if note.Variable == variable {
			return note
		}
	}
	return ResourceNote{}
}

// declareDropped adds the resources that the compiler dropped, so that they can be bound all the same.
func (r *reader) declareDropped() {
	for _, note := range r.notes.Resources {
		if note.Variable == 0 {
			r.shader.Resources = append(r.shader.Resources, Resource{
				Name: note.Name, Kind: note.Kind, Set: note.Set, Binding: note.Binding,
				Typed: note.Typed, Array: note.Array, Element: note.Element, Dropped: true, NotedRegister: note.Register,
			})
		}
	}
}
