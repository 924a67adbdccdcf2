package shader_test

import (
	"context"
	"fmt"
	"log"

	"github.com/weft/weft"
	"github.com/weft/weft/shader"
)

func ExampleLoad() {
	ctx := context.Background()
	code, err := shader.Load(ctx, "testdata/features/affine.glslang.spv", shader.Options{}) // or a .hlsl or .comp file
	if err != nil {
		log.Fatal(err)
	}
	device, err := weft.Open()
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = device.Close() }()
	kernel, err := device.NewKernel(code, weft.KernelOptions{})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = kernel.Close() }()

	from, to := []uint32{1, 2, 3, 4}, make([]uint32, 4)
	if err := kernel.Run(ctx, kernel.Groups(len(to)), weft.Args{"from": from, "to": to, "push": uint32(100)}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(to)
	// Output: [103 106 109 112]
}

func ExampleEach() {
	squares := make([]int, 6)
	err := shader.Each([3]int{2, 1, 1}, [3]int{3, 1, 1}, func(t shader.Thread) { squares[t.Global.X] = t.Global.X * t.Global.X })
	fmt.Println(squares, err)
	// Output: [0 1 4 9 16 25] <nil>
}
