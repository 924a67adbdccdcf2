// Package shadercase reads the folders that hold a shader, its inputs and its right outputs.
package shadercase

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/weft/weft/tensor"
)

// Case is one dispatch and what it should leave.
type Case struct {
	Shader     string `json:"-"` // the path of the module, or else of its source
	Groups     []int
	Entry      string
	Constants  map[string]any
	Formats    map[string]string
	Samplers   map[string]string
	Lengths    map[string]int
	Rtol, Atol float64
	// Bind and Expect hold each binding before and after the dispatch, by key.
	Bind, Expect map[string]*tensor.Tensor `json:"-"`
}

var shaderNames = []string{"shader.spv", "shader.cso", "shader.hlsl", "shader.comp"}

func findShader(dir string) string {
	for _, name := range shaderNames {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// Is reports whether dir is meant as a case.
func Is(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, "case.json"))
	return err == nil && findShader(dir) != ""
}

// Load reads the case in dir.
func Load(dir string) (*Case, error) {
	path := filepath.Join(dir, "case.json")
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	c := &Case{Shader: findShader(dir)}
	file := struct {
		*Case
		Bind, Expect map[string]string
	}{Case: c}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(c.Groups) != 3 || len(file.Expect) == 0 {
		return nil, fmt.Errorf(`%s needs three counts in "groups" and a file in "expect"`, path)
	}
	load := func(files map[string]string) map[string]*tensor.Tensor {
		tensors := map[string]*tensor.Tensor{}
		for key, name := range files {
			x, failure := tensor.LoadNPY(filepath.Join(dir, name))
			if tensors[key], err = x, cmp.Or(err, failure); file.Bind[key] == "" {
				err = cmp.Or(err, fmt.Errorf("%s expects %q, which it does not bind", path, key))
			}
		}
		return tensors
	}
	c.Bind, c.Expect = load(file.Bind), load(file.Expect)
	unchanged := load(file.Bind)
	maps.Copy(unchanged, c.Expect)
	c.Expect = unchanged
	return c, err
}

// Check compares Bind, which a dispatch has changed in place, with Expect.
func (c *Case) Check() error {
	for _, key := range slices.Sorted(maps.Keys(c.Expect)) {
		if err := c.compare(c.Bind[key], c.Expect[key]); err != nil {
			return fmt.Errorf("binding %s: %w", key, err)
		}
	}
	return nil
}

func (c *Case) compare(got, want *tensor.Tensor) error {
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Errorf("it is %v, and the expected file is %v", got.Desc(), want.Desc())
	}
	x, err := got.Float64s()
	y, other := want.Float64s()
	if err = cmp.Or(err, other); err != nil {
		return err
	}
	size := got.DType().Bytes(1)
	for i := range x {
		same := bytes.Equal(got.Bytes()[i*size:][:size], want.Bytes()[i*size:][:size])
		near := math.Abs(x[i]-y[i]) <= c.Atol+c.Rtol*math.Abs(y[i]) && !math.IsInf(y[i], 0) || math.IsNaN(x[i]) && math.IsNaN(y[i])
		if !same && (!near || !got.DType().IsFloat()) {
			return fmt.Errorf("element %d is %v, and should be %v", i, x[i], y[i])
		}
	}
	return nil
}
