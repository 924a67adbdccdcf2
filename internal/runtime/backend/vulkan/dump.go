package vulkan

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/weft/weft/internal/runtime/backend/vulkan/vk"
)

// dumpFolder returns where the user wants each kernel that is compiled, or "".
func dumpFolder() string { return os.Getenv("WEFT_VULKAN_DUMP") }

// dump writes a kernel's SPIR-V, and beside it what compiling it took and gave.
func (k *computePipeline) dump(folder string, took time.Duration) error {
	code, err := binary.Append(nil, binary.LittleEndian, k.words)
	if err != nil {
		return err
	}
	report, err := json.Marshal(map[string]any{"name": k.name, "seconds": took.Seconds(), "statistics": k.statistics()})
	if err != nil {
		return err
	}
	sum := sha256.Sum256(code)
	path := filepath.Join(folder, fmt.Sprintf("%x", sum[:8]))
	err = errors.Join(os.MkdirAll(folder, 0o777), os.WriteFile(path+".spv", code, 0o666), os.WriteFile(path+".json", report, 0o666))
	if err != nil {
		return fmt.Errorf("WEFT_VULKAN_DUMP: %w", err)
	}
	return nil
}

// statistics returns the driver's counts for the pipeline, such as its registers and spills, if it tells any.
func (k *computePipeline) statistics() map[string]uint64 {
	d := k.device
	counts := map[string]uint64{}
	if d.executables.PipelineExecutableInfo == 0 {
		return counts
	}
	info := vk.New(vk.PipelineExecutableInfoKHR{Pipeline: k.pipeline})
	list, _ := vk.List(*vk.New(vk.PipelineExecutableStatisticKHR{}), func(n *uint32, first *vk.PipelineExecutableStatisticKHR) vk.Result {
		return d.api.GetPipelineExecutableStatisticsKHR(d.handle, info, n, first)
	})
	for _, s := range list {
		if s.Format == vk.PipelineExecutableStatisticFormatUint64KHR || s.Format == vk.PipelineExecutableStatisticFormatInt64KHR {
			counts[vk.Text(s.Name[:])] = s.Value
		}
	}
	return counts
}
