package bytecode

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weft/weft/internal/test/require"
)

func TestAnotherCompilersBytesComeBackTheSame(t *testing.T) {
	paddings := map[bool]bool{}
	for _, path := range require.Must(filepath.Glob("../../../../shader/testdata/direct3d/*.cso")) {
		data := require.Must(os.ReadFile(path))
		c := require.Must(Open(data))
		if !IsIntact(data) || !bytes.Equal(c.Bytes(), data) {
			t.Errorf("%s: the container differs", path)
		}
		if !bytes.Equal(require.Must(c.Program()).Encode(), append(c.Find(OldProgramPart), c.Find(ProgramPart)...)) {
			t.Errorf("%s: the program differs", path)
		}
		paddings[(len(data)-versionAt)%blockBytes < blockBytes-8] = true
	}
	if len(paddings) != 2 {
		t.Errorf("the files try %d of the checksum's two paddings", len(paddings))
	}
}

func TestAVastProgramIsRefused(t *testing.T) {
	words := slices.Repeat([]uint32{uint32(Nop) | 1<<lengthShift}, 2+maxInstructions+1)
	words[0] = computeShader<<stageShift | 5<<majorShift
	words[1] = uint32(len(words))
	if _, err := (Container{{ProgramPart, bytesOf(words)}}).Program(); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v", err)
	}
}
