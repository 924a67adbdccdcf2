// Nbody lets a cloud of bodies collapse under gravity, with a kernel written in HLSL.
// Its SPIR-V is embedded, so only `go generate` needs a shader compiler.
//
//	go run ./examples/nbody -bodies 16384
package main

//go:generate go run github.com/weft/weft/cmd/weft gen step.hlsl

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weft/weft"
)

type body struct{ X, Y, Z, Mass float32 }

// settings matches the shader's cbuffer.
type settings struct {
	count         uint32
	dt, softening float32
}

const dt, softening = 0.01, 0.01

func cloud(count int) []body {
	random := rand.New(rand.NewPCG(1, 1))
	bodies := make([]body, count)
	for i := range bodies {
		bodies[i] = body{float32(random.NormFloat64()), float32(random.NormFloat64()), float32(random.NormFloat64()), 1 / float32(count)}
	}
	return bodies
}

// simulate moves bodies that start at rest through twice the given number of steps.
func simulate(ctx context.Context, device *weft.Device, bodies []body, doubleSteps int) (err error) {
	kernel, err := newStepKernel(device)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, kernel.Close()) }()
	data, err := binary.Append(nil, binary.LittleEndian, bodies)
	if err != nil {
		return err
	}
	var buffers [3]*weft.Buffer // two of positions, and the velocities
	for i, contents := range [][]byte{data, data, make([]byte, 12*len(bodies))} {
		if buffers[i], err = device.NewBuffer(len(contents), weft.DeviceMemory); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, buffers[i].Close()) }()
		if err := buffers[i].Write(0, contents); err != nil {
			return err
		}
	}

	// One list steps there and back between the buffers, and is replayed.
	list, err := device.NewCommandList(weft.Reusable)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, list.Close()) }()
	s, groups := settings{uint32(len(bodies)), dt, softening}, kernel.Groups(len(bodies))
	err = errors.Join(
		list.Begin(),
		list.DispatchKernel(kernel.Kernel, groups, kernel.Args(s, buffers[0], buffers[1], buffers[2])),
		list.Barrier(),
		list.DispatchKernel(kernel.Kernel, groups, kernel.Args(s, buffers[1], buffers[0], buffers[2])),
		list.End(),
	)
	for i := 0; i < doubleSteps && err == nil; i++ {
		err = list.Run(ctx)
	}
	if err := errors.Join(err, buffers[0].Read(0, data)); err != nil {
		return err
	}
	_, err = binary.Decode(data, binary.LittleEndian, bodies)
	return err
}

func meanRadius(bodies []body) (sum float64) {
	for _, b := range bodies {
		sum += math.Sqrt(float64(b.X*b.X + b.Y*b.Y + b.Z*b.Z))
	}
	return sum / float64(len(bodies))
}

func run(count, steps int) (err error) {
	if count < 1 || steps < 2 || steps%2 != 0 {
		return errors.New("it needs at least one body, and an even number of steps")
	}
	device, err := weft.Open()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	bodies := cloud(count)
	before, start := meanRadius(bodies), time.Now()
	if err := simulate(context.Background(), device, bodies, steps/2); err != nil {
		return err
	}
	seconds := time.Since(start).Seconds()
	fmt.Printf("The cloud's mean radius went from %.3f to %.3f in %d steps.\n", before, meanRadius(bodies), steps)
	fmt.Printf("%.2f s on %v: %.1f billion pairs a second\n", seconds, device.Adapter(), float64(count)*float64(count)*float64(steps)/seconds/1e9)
	return nil
}

func main() {
	log.SetFlags(0)
	count, steps := flag.Int("bodies", 4096, "how many bodies"), flag.Int("steps", 200, "how many steps of time")
	flag.Parse()
	if err := run(*count, *steps); err != nil {
		log.Fatal(err)
	}
}
